"""Interpolation and folding of wall-normal profiles. The wall-normal axis is always the last."""

import numpy as np
from scipy.interpolate import CubicSpline


def half_channel_spline(wall_distance: np.ndarray, values: np.ndarray, *, parity: int = 1) -> CubicSpline:
    """Interpolate a half-channel profile that is even (`parity` 1) or odd (-1) about the centre line.

    The symmetry carries the profile to the centre where the last point falls short of it.
    """
    below = wall_distance < 1 - 1e-6
    points = np.concatenate([wall_distance, 2 - wall_distance[below][::-1]])
    return CubicSpline(points, np.concatenate([values, parity * values[..., below][..., ::-1]], axis=-1), axis=-1)


def fold(y: np.ndarray, values: np.ndarray, wall_distance: np.ndarray, *, parity: int = 1) -> np.ndarray:
    """Average both halves of a profile on -1 <= y <= 1: (f(d - 1) + parity f(1 - d)) / 2 at wall distances d."""
    spline = CubicSpline(y, values, axis=-1)
    return (spline(wall_distance - 1) + parity * spline(1 - wall_distance)) / 2
