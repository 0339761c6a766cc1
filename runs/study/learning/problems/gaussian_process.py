"""A Gaussian process on [-1, 1]^2 with the covariance exp(-r^2 / (2 length^2)), which can be read at any points."""

import math

import numpy as np

REACH = 3  # in lengths: a bump further away adds under 1e-8 to the variance


class GaussianProcess:
    """White noise on a lattice, smoothed by Gaussian bumps. Half a length apart, their covariance is exact to 1e-8."""

    def __init__(self, length: float, points: np.ndarray) -> None:
        count = math.ceil(2 / length + 2 * REACH)
        centres = np.arange(-count, count + 1) * length / 2
        self._bumps = np.exp(-(((points[..., None] - centres) / length) ** 2)) / (2 * math.pi) ** 0.25

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """One function's values at the `points` [2, count]. The function does not depend on where it is read."""
        along_x, along_y = self._bumps
        return np.einsum("pi,pi->p", along_x @ random.normal(size=2 * along_x.shape[1:]), along_y)
