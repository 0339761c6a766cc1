"""Subgrid closures, classical and learned, and their training."""
