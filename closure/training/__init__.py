"""Offline training of a closure through the differentiable solver."""
