"""The wall-normal direction of a grid, as dense float64 matrices. The walls are at y = -1 and 1."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from eddywall.solver import chebyshev
from eddywall.solver.chebyshev import Array
from eddywall.solver.wall_normal import Eigenbasis, TauBasis, tau_basis

AWAY_FROM_WALL = np.array([0.5, -0.5])  # averages a flux over the lower and the upper wall


class Axis(ABC):
    """A profile is its values at `points`, and every table below acts on such values."""

    points: Array  # ascending, and symmetric about the centre
    spacing: Array
    weights: Array  # gives the mean over the channel; zero at points inside a wall
    derivative: Array
    integral: Array  # from the lower wall
    wall_slope: Array  # gives the viscous wall stress per unit viscosity, averaged over both walls
    balanced_shear: Array  # the shear that, with the turbulent stresses, adds up to a straight line in a steady flow
    wall_flux: Array  # gives what a stress passes to the walls, averaged in the same way

    # Results are reported at `heights`: the walls and the points between them.
    heights: Array
    to_heights: Array  # interpolates any profile
    velocity_to_heights: Array  # interpolates a velocity or a moment of it, and keeps a variance positive

    @property
    def is_fluid(self) -> np.ndarray:
        return abs(self.points) < 1

    def viscous_wall_stress(self, viscosity: float, mean_u: Array) -> float:
        return viscosity * float(self.wall_slope @ mean_u)

    @property
    @abstractmethod
    def basis(self) -> Eigenbasis: ...

    @abstractmethod
    def unbalanced_mode(self) -> tuple[Array, Array]:
        """The part of the mean total stress that the scheme leaves free: its coefficient, and its values."""


class ChebyshevAxis(Axis):
    """Polynomials on the Gauss points, which crowd towards the walls."""

    def __init__(self, ny: int) -> None:
        self.points = chebyshev.gauss_points(ny)
        self.spacing = np.sqrt(1 - self.points**2) * np.pi / ny
        self.weights = chebyshev.averaging_weights(ny)
        self.integral = chebyshev.interpolation(ny, self.points, derivative=-1)
        self.heights = np.pad(self.points, 1, constant_values=(-1, 1))
        self.to_heights, slopes = (chebyshev.interpolation(ny, self.heights, derivative=order) for order in (0, 1))
        self.derivative = self.balanced_shear = slopes[1:-1]
        self.wall_slope, self.wall_flux = (AWAY_FROM_WALL @ each[[0, -1]] for each in (slopes, self.to_heights))
        self.velocity_to_heights = np.eye(ny + 2, ny, k=-1)

    @cached_property
    def basis(self) -> TauBasis:
        return tau_basis(len(self.points))

    def unbalanced_mode(self) -> tuple[Array, Array]:
        """The tau method leaves T_(ny-1) free. The mean stress is odd in y, so an odd ny has none of it."""
        ny = len(self.points)
        return (ny % 2 == 0) * chebyshev.analysis(ny)[-1], chebyshev.evaluation(ny, self.points)[:, -1]
