"""Turns a closure's stress into the force that a back end holds over one step."""

from typing import NamedTuple

import torch
from torch import Tensor

from eddywall.solver.closure import Closure, ResolvedFlow, SubgridStress
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid, along_y

# Points handed to a closure at a time, which bounds its memory and on a CPU keeps it in cache.
POINTS_PER_CALL = {"cpu": 2**16, "cuda": 2**22}
SMALLEST_WALL_STRESS = 1e-12


class SubgridForce(NamedTuple):
    force: Tensor  # columns [3, ..., y, kz, kx]
    mean_stress: Tensor  # [6, ..., y]: the plane means, zero on ranks that do not hold the mean mode
    damping_rate: Tensor  # [...]: the fastest on this rank


class Subgrid:
    """A closure at work on one grid. Every back end, and training, uses it.

    A `frozen` closure may build tables from its weights once, so they must not change afterwards.
    """

    def __init__(self, closure: Closure, grid: Grid, flow: Flow, *, frozen: bool = False) -> None:
        self.grid, self.flow = grid, flow
        self.model = closure.prepare(grid) if frozen else closure
        self.viscosity = grid.per_flow(flow.viscosity)
        nx, _, nz = grid.modes
        self.planes_per_call = max(1, POINTS_PER_CALL[grid.device.type] // (nx * nz))
        self.ikx, self.ikz = 1j * grid.column_kx, 1j * grid.kz
        self.opposite_kz = -torch.arange(nz, device=grid.device) % nz

    def __call__(self, velocity: Tensor, dt: float | Tensor) -> SubgridForce:
        """The force for the step of `dt` that starts from `velocity` (columns)."""
        grid = self.grid
        mean_u = grid.plane_mean(velocity[0])
        stress, damping_rate = self._stress(velocity, mean_u)
        xx, yy, zz, xy, xz, yz = stress
        divergence = [
            torch.addcmul(along_y(grid.derivative, y), self.ikx, x).addcmul_(self.ikz, z)
            for x, y, z in ((xx, xy, xz), (xy, yy, yz), (xz, yz, zz))
        ]
        # The force belongs to the middle of the step, by when the mean flow has carried its eddies downstream.
        drift = (mean_u[..., None, None] - self.flow.frame_velocity) * grid.per_flow(dt) / 2
        force = torch.stack(divergence).mul_(-torch.exp(-self.ikx * drift))
        mean_stress = stress[..., 0, 0].real
        if not grid.holds_mean:
            return SubgridForce(force, torch.zeros_like(mean_stress), damping_rate)
        # Round-off in the redundant half of kx = 0 feels no advection, so a closure must not feed it.
        force[..., 0] = (force[..., 0] + force[..., 0].index_select(-1, self.opposite_kz).conj()) / 2
        return SubgridForce(force, mean_stress.clone(), damping_rate)

    def friction_velocity(self, u: Tensor, mean_u: Tensor) -> Tensor:
        """sqrt(nu dU/dy) at the walls, shaped to broadcast against a field."""
        wall_stress = self.viscosity * self.grid.per_flow(self.grid.wall_slope(mean_u) + self.grid.obstacle_slope(u))
        return wall_stress.abs().clamp_min(SMALLEST_WALL_STRESS).sqrt()

    def _stress(self, velocity: Tensor, mean_u: Tensor) -> SubgridStress:
        """The stress as columns, and its fastest damping rate on this rank."""
        grid = self.grid
        friction_velocity = self.friction_velocity(velocity[0], mean_u)
        velocities, shears = (
            grid.transpose.to_planes(columns).split(self.planes_per_call, dim=-3)
            for columns in (velocity, along_y(grid.derivative, velocity))
        )
        starts = range(grid.y_block.start, grid.y_block.stop, self.planes_per_call)
        answers = [
            self.model(ResolvedFlow(grid, slice(start, start + u.shape[-3]), u, du, self.viscosity, friction_velocity))
            for start, u, du in zip(starts, velocities, shears, strict=True)
        ]
        stresses, rates = zip(*answers, strict=True)
        return SubgridStress(grid.transpose.to_columns(*stresses), torch.cat(rates, -3).amax((-3, -2, -1)))
