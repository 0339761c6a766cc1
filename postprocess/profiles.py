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


def wall_distances(y: np.ndarray) -> np.ndarray:
    """The distance from the wall of each point in the lower half."""
    return np.clip(1 + y[y < 1e-12], 0, 1)


def l2_norm(wall_distance: np.ndarray, values: np.ndarray) -> np.ndarray:
    """sqrt(integral of f^2 from the wall to the centre), exact for the cubic spline f through the values."""
    edges = np.union1d(wall_distance, [1.0])
    nodes, weights = np.polynomial.legendre.leggauss(4)
    half_widths = np.diff(edges)[:, None] / 2
    samples = half_channel_spline(wall_distance, values)(edges[:-1, None] + half_widths * (1 + nodes))
    return np.sqrt(np.sum(half_widths * weights * samples**2, axis=(-2, -1)))


def peak(wall_distance: np.ndarray, values: np.ndarray) -> float:
    """The maximum of a half-channel profile, which may lie between its points."""
    spline = half_channel_spline(wall_distance, values)
    turning_points = spline.derivative().roots(extrapolate=False)
    return float(np.nanmax(spline(np.append(turning_points, wall_distance))))


def spectra_at(y: np.ndarray, spectrum: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Fold spectra [3, y, k] and interpolate them to wall distances: [3, height, k], NaN below the first point.

    log E is interpolated in log(1 - y^2). That keeps E positive, and is exact for a power law at the wall.
    """
    points = wall_distances(y)[1:]
    energy = np.maximum(fold(y, spectrum.swapaxes(1, 2), points), 1e-30)
    spline = CubicSpline(np.log(points * (2 - points)), np.log(energy), axis=-1)
    reached = np.where(heights >= points[0], heights, np.nan)
    return np.exp(spline(np.log(reached * (2 - reached)))).swapaxes(1, 2)
