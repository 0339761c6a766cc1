"""Filters a DNS field onto an LES grid, so that it is a state of the solver there."""

import numpy as np
import scipy.linalg
import torch
from torch import Tensor

from eddywall.solver import chebyshev, pointwise
from eddywall.solver.grid import Grid, along_y
from eddywall.solver.truncation import truncate


class LesFilter:
    """A sharp cut-off in x and z, and in y the nearest solenoidal polynomial field that sticks to the walls.

    Distance is the kinetic energy with Chebyshev's weight, a plain sum over the fine Gauss points. It splits into a
    least-squares fit of eta, and one of v that minimises |dy v + dx u_fine + dz w_fine|^2 + k^2 |v - v_fine|^2.
    One generalised eigenbasis solves the latter for every k. A field that the LES grid already holds is left as it is.
    """

    def __init__(self, grid: Grid, fine_ny: int) -> None:
        self.grid, fine = grid, chebyshev.gauss_points(fine_ny)
        self.k = pointwise.wavenumbers(grid.kx, grid.kz, ((grid.kx == 0) & (grid.kz == 0)).to(grid.dtype))
        ny = grid.modes[1]

        no_slip = _vanishing_at_walls(ny, derivatives=1)
        fit = np.linalg.pinv(chebyshev.evaluation(ny, fine) @ no_slip)
        self.eta_fit = grid.tensor(chebyshev.evaluation(ny, grid.points) @ no_slip @ fit)

        clamped = _vanishing_at_walls(ny, derivatives=2)
        values, slopes = (chebyshev.evaluation(ny, fine, derivative=order) @ clamped for order in (0, 1))
        eigenvalues, vectors = scipy.linalg.eigh(slopes.T @ slopes, values.T @ values)
        self.from_values = grid.tensor((values @ vectors).T)
        self.from_slopes = grid.tensor((slopes @ vectors).T)
        self.gain = 1 / (grid.tensor(eigenvalues)[:, None, None] + self.k.k_squared)
        self.v_synthesis = grid.tensor(chebyshev.evaluation(ny, grid.points) @ clamped @ vectors)

    def __call__(self, velocity: Tensor) -> Tensor:
        """From any field [3, fine y, kz, kx] to [3, y, kz, kx] on the LES grid, at unit flow rate."""
        grid = self.grid
        u, v, w = truncate(velocity, *grid.modes[::2])
        eta = along_y(self.eta_fit, pointwise.horizontal_curl(self.k, u, w))
        slope = -pointwise.horizontal_divergence(self.k, u, w)
        amplitudes = self.gain * (along_y(self.from_slopes, slope) + self.k.k_squared * along_y(self.from_values, v))
        v = along_y(self.v_synthesis, amplitudes)
        u, w = pointwise.horizontal_velocity(self.k, along_y(grid.derivative, v), eta)
        filtered = torch.stack([u, v, w])
        filtered[..., 0, 0].imag.zero_()
        filtered[0, :, 0, 0] /= grid.plane_mean(u) @ grid.weights
        return filtered


def _vanishing_at_walls(ny: int, *, derivatives: int) -> np.ndarray:
    """Chebyshev coefficients of the polynomials whose first `derivatives`, from the zeroth, vanish at both walls."""
    walls = np.array([-1.0, 1.0])
    return scipy.linalg.null_space(
        np.concatenate([chebyshev.evaluation(ny, walls, derivative=order) for order in range(derivatives)])
    )
