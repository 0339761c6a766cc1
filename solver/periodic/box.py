"""Navier-Stokes in a triply periodic box, with volume-penalized solids:

    dt u = P[(u - frame velocity) x curl u - mask u / eta + force] + nu lap u

P is Chorin's projection onto solenoidal fields. In a periodic box it is exact, and amounts to keeping v and the
wall-normal vorticity, so the equations are those of `velocity_vorticity`. Advection is dealiased in all three
directions. The penalty is inside the projection and inside each stage, so the walls do not depend on dt.
"""

import torch
from torch import Tensor

from eddywall.solver.flow import Flow
from eddywall.solver.grid import along_y
from eddywall.solver.periodic.grid import PeriodicGrid
from eddywall.solver.time_scheme import SPALART_MOSER_ROGERS, Scheme
from eddywall.solver.transpose import Transpose
from eddywall.solver.velocity_vorticity import VelocityVorticity


class PeriodicBox(VelocityVorticity):
    """Obstacles stand still, so they need a `flow` whose frame does too."""

    grid: PeriodicGrid

    def __init__(self, grid: PeriodicGrid, flow: Flow, scheme: Scheme = SPALART_MOSER_ROGERS) -> None:
        if grid.obstacles is not None and flow.frame_velocity != 0:
            raise ValueError("a grid with obstacles needs a frame_velocity of 0")
        super().__init__(grid, flow, scheme)
        (nx, ny, _), ranks = grid.modes, grid.ranks
        planes = 3 * ((ny - 1) // 2) + 1  # on which products do not alias
        fine = grid.axis.basis_on(planes)
        self.fine_synthesis = grid.tensor(fine.synthesis)
        self.coarsen = grid.tensor(grid.axis.basis.synthesis[0] @ fine.projection[0])
        self.fine_transpose = Transpose(ranks, ranks.split(planes), ranks.split(nx // 2))

    def state(self, velocity: Tensor) -> Tensor:
        """The state of the solenoidal part of any velocity."""
        return self.project(velocity)

    def explicit_force(self, state: Tensor) -> Tensor:
        advection = along_y(self.coarsen, self.advection(state, self.fine_synthesis, self.fine_transpose))
        return torch.addcmul(advection, self.viscosity, self.grid.penalty(self.velocity(state)), value=-1)
