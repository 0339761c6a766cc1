"""The physics that a corrector is given: Navier-Stokes in a periodic box, with no walls, drive or closure."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from eddywall.solver.chebyshev import Array
from eddywall.solver.flow import Flow
from eddywall.solver.periodic.axis import PeriodicAxis
from eddywall.solver.periodic.box import PeriodicBox
from eddywall.solver.periodic.grid import PeriodicGrid
from eddywall.solver.time_scheme import SPALART_MOSER_ROGERS, Scheme, euler


class WallFreeAxis(PeriodicAxis):
    """The cells of a penalized axis, with no drag in the solid ones."""

    def _wall_mask(self) -> Array:
        return np.zeros_like(self.points)


@dataclass(frozen=True, kw_only=True)
class Discretisation:
    """The one discrete problem that a corrector serves, at a bulk velocity of 1."""

    modes: tuple[int, int, int]
    box: tuple[float, float]
    solid_cells: int  # beyond each wall; they count in ny
    viscosity: float
    frame_velocity: float
    dt: float
    scheme: Literal["runge-kutta", "euler"]
    substeps: int  # of Euler's scheme

    def axis(self) -> PeriodicAxis:
        return WallFreeAxis(self.modes[1], self.solid_cells)

    def flow(self) -> Flow:
        return Flow(viscosity=self.viscosity, pressure_gradient=0.0, frame_velocity=self.frame_velocity)

    def time_scheme(self) -> Scheme:
        return euler(self.substeps) if self.scheme == "euler" else SPALART_MOSER_ROGERS

    @property
    def fluid(self) -> slice:
        """The cells between the walls."""
        return slice(self.solid_cells, -self.solid_cells)


class BareSolver:
    """Velocities are whole fields of Fourier coefficients: [3, ..., y, kz, kx]."""

    def __init__(self, discretisation: Discretisation, device: torch.device, dtype: torch.dtype) -> None:
        modes, box = discretisation.modes, discretisation.box
        self.grid = PeriodicGrid(modes, box, discretisation.axis(), dtype=dtype, device=device)
        self.equations = PeriodicBox(self.grid, discretisation.flow(), discretisation.time_scheme())
        self.time_step = self.equations.time_step(discretisation.dt)
        self.box_mean = 1 - 2 * discretisation.solid_cells / modes[1]

    def step(self, velocity: Tensor) -> Tensor:
        return self.equations.velocity(self.equations.step(self.equations.state(velocity), self.time_step))

    def constrain(self, velocity: Tensor) -> Tensor:
        """The solenoidal part, with its mean profile scaled to the channel's flow rate.

        The flow rate is that through the whole box, so that nothing here tells where the walls are.
        """
        velocity = self.equations.velocity(self.equations.state(velocity))
        profile = velocity[0, ..., 0, 0].real.clone()
        velocity[0, ..., 0, 0] = profile * (self.box_mean / profile.mean(-1, keepdim=True))
        return velocity
