"""Navier-Stokes in a triply periodic box, with volume-penalized solids:

    dt u = P[(u - frame velocity) x curl u - mask u / eta + force] + nu lap u

P is Chorin's projection onto solenoidal fields. In a periodic box it is exact, and amounts to keeping v and the
wall-normal vorticity, so the equations are those of `velocity_vorticity`. Advection is dealiased in all three
directions. The penalty is inside the projection and inside each stage, so the walls do not depend on dt.
"""

import numpy as np
import torch
from torch import Tensor

from eddywall.solver.flow import Flow
from eddywall.solver.grid import along_y
from eddywall.solver.periodic.grid import PeriodicGrid
from eddywall.solver.time_scheme import SPALART_MOSER_ROGERS, Scheme
from eddywall.solver.transpose import Transpose
from eddywall.solver.velocity_vorticity import Planes, VelocityVorticity
from eddywall.solver.wall_normal import Eigenbasis


class PeriodicBox(VelocityVorticity):
    """Obstacles stand still, so they need a `flow` whose frame does too."""

    grid: PeriodicGrid

    def __init__(self, grid: PeriodicGrid, flow: Flow, scheme: Scheme = SPALART_MOSER_ROGERS) -> None:
        if grid.obstacles is not None and flow.frame_velocity != 0:
            raise ValueError("a grid with obstacles needs a frame_velocity of 0")
        super().__init__(grid, flow, scheme)
        (nx, ny, _), ranks = grid.modes, grid.ranks
        planes = 3 * ((ny - 1) // 2) + 1  # on which products do not alias
        self.fine = fine = grid.axis.basis_on(planes)
        self.fine_synthesis = grid.tensor(fine.synthesis)
        self.coarsen = grid.tensor(grid.axis.basis.synthesis[0] @ fine.projection[0])
        self.fine_transpose = Transpose(ranks, ranks.split(planes), ranks.split(nx // 2))

    def state(self, velocity: Tensor) -> Tensor:
        """The state of the solenoidal part of any velocity."""
        return self.project(velocity)

    def explicit_force(self, state: Tensor) -> Tensor:
        advection = along_y(self.coarsen, self.advection(state, self.fine_synthesis, self.fine_transpose))
        return torch.addcmul(advection, self.viscosity, self.grid.penalty(self.velocity(state)), value=-1)

    def planes(self, viscosity: float) -> Planes | None:
        """The dealiased heights, and outside them the grid's own in and near each wall, which feel the penalty."""
        if self.grid.obstacles is not None:
            return None
        axis, fine, basis = self.grid.axis, self.fine, self.grid.axis.basis
        lower = np.flatnonzero((axis.mask > torch.finfo(self.grid.dtype).eps ** 2) & (axis.points <= 0))
        upper = len(axis.points) - 1 - lower[::-1]
        drag = -basis.projection * axis.mask * viscosity / axis.penetration**2
        shared = drag / (1 + (axis.points == 0))  # a centre point belongs to both walls
        synthesis = np.concatenate([basis.synthesis[:, lower], fine.synthesis, basis.synthesis[:, upper]], axis=1)
        projection = np.concatenate([shared[..., lower], fine.projection, shared[..., upper]], axis=2)
        from_points = np.pad(fine.synthesis[0] @ basis.projection[0], ((len(lower), len(lower)), (0, 0)))
        steady_force = self.flow.frame_velocity * drag[0].sum(1)
        return Planes(Eigenbasis(basis.eigenvalues, synthesis, projection), len(lower), steady_force, from_points)
