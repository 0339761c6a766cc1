"""Chebyshev polynomials on the Gauss grid, as dense float64 matrices."""

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

type Array = NDArray[np.float64]


def gauss_points(size: int) -> Array:
    """The roots of T_size, ascending. The walls are not among them."""
    return chebyshev.chebpts1(size)


def evaluation(size: int, y: Array, *, derivative: int = 0) -> Array:
    """Coefficients to values (or a derivative) at `y`: [len(y), size]. The order -1 integrates from y = -1."""
    identity = np.eye(size)
    coefficients = chebyshev.chebint(identity, lbnd=-1) if derivative < 0 else chebyshev.chebder(identity, derivative)
    return chebyshev.chebvander(y, len(coefficients) - 1) @ coefficients


def analysis(size: int) -> Array:
    """Values on the Gauss grid to coefficients: [size, size]."""
    matrix = evaluation(size, gauss_points(size)).T * (2 / size)
    matrix[0] /= 2
    return matrix


def interpolation(size: int, y: Array, *, derivative: int = 0) -> Array:
    """Values on the Gauss grid to values (or a derivative) at `y`: [len(y), size]."""
    return evaluation(size, y, derivative=derivative) @ analysis(size)


def averaging_weights(size: int) -> Array:
    """Quadrature weights for the mean over the channel, exact for every resolved polynomial."""
    means = np.zeros(size)
    means[::2] = 1 / (1 - np.arange(0, size, 2) ** 2)
    return means @ analysis(size)
