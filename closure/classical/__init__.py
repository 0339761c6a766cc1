"""Eddy-viscosity closures."""
