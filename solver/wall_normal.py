"""The Chebyshev-tau discretisation in y, diagonalised.

Let Pi convert T to U coefficients and drop the last two rows, Z be the basis T_k - T_(k+2) of
polynomials that vanish at the walls, and R = (Pi Z)^-1 Pi. The tau equations Pi(residual) = 0
then hold the second derivative as A = R D^2 Z. In the eigenbasis of A every Helmholtz solve is
an elementwise division.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev as series

from eddywall.solver import chebyshev
from eddywall.solver.chebyshev import Array


@dataclass(frozen=True)
class Eigenbasis:
    """The m eigenfunctions of an axis's second derivative, the even ones first."""

    eigenvalues: Array  # [m]
    synthesis: Array  # [3, ny, m]: amplitudes to values, first and second derivatives at the points
    projection: Array  # [2, m, ny]: values of f at the points to the amplitudes of f and of f'


@dataclass(frozen=True)
class TauBasis(Eigenbasis):
    """That of A, with m = ny - 2 and R as the projection."""

    wall_slope: Array  # [2, m]: the slope at y = 1 of the even part and of the odd part
    wall_source: Array  # [m, 2]: A R T_0 and A R T_1, along which the wall values of lap v act


def tau_basis(ny: int) -> TauBasis:
    """Diagonalise the tau second derivative for `ny` Chebyshev modes."""
    dirichlet = np.eye(ny, ny - 2) - np.eye(ny, ny - 2, k=-2)
    to_second_kind = (np.eye(ny - 2, ny) - np.eye(ny - 2, ny, k=2)) / 2
    to_second_kind[0, 0] = 1
    restriction = np.linalg.solve(to_second_kind @ dirichlet, to_second_kind)
    eigenvalues, vectors, is_odd = _diagonalise(restriction @ _differentiation(ny, 2) @ dirichlet)

    functions = dirichlet @ vectors
    amplitudes = np.linalg.solve(vectors, restriction)
    y = chebyshev.gauss_points(ny)
    synthesis = np.stack([chebyshev.evaluation(ny, y, derivative=order) @ functions for order in range(3)])
    slope = chebyshev.evaluation(ny, np.ones(1), derivative=1) @ functions
    parity = np.stack([~is_odd, is_odd])
    return TauBasis(
        eigenvalues=eigenvalues,
        synthesis=synthesis,
        projection=np.stack([amplitudes, amplitudes @ _differentiation(ny, 1)]) @ chebyshev.analysis(ny),
        wall_slope=slope * parity,
        wall_source=eigenvalues[:, None] * amplitudes[:, :2] * parity.T,
    )


def _differentiation(size: int, order: int) -> Array:
    return np.pad(series.chebder(np.eye(size), order), ((0, order), (0, 0)))


def _diagonalise(matrix: Array) -> tuple[Array, Array, np.ndarray]:
    """Eigenvalues, eigenvectors and their oddness, for a matrix that keeps parity.

    Working on the inverse keeps the smooth eigenfunctions accurate, whatever the largest eigenvalue.
    """
    size = len(matrix)
    is_odd = np.arange(size) >= (size + 1) // 2
    eigenvalues, vectors = np.empty(size), np.zeros((size, size))
    for parity, columns in enumerate((~is_odd, is_odd)):
        inverse_values, block = np.linalg.eig(np.linalg.inv(matrix[parity::2, parity::2]))
        order = np.argsort(inverse_values.real)
        eigenvalues[columns] = 1 / inverse_values.real[order]
        vectors[parity::2, columns] = block.real[:, order]
    return eigenvalues, vectors, is_odd
