"""Time averages over a window of solver steps, and their gradient by the discrete adjoint."""

from typing import NamedTuple

import torch
from torch import Tensor

from eddywall.closure.training.unrolling import Unrolling
from eddywall.solver.closure import Closure
from eddywall.solver.moments import plane_moments
from eddywall.solver.stability import DAMPING_LIMIT, stable_dt
from eddywall.solver.subgrid import SubgridForce
from eddywall.solver.velocity_vorticity import VelocityVorticity


class Sample(NamedTuple):
    """The statistics that training compares with a reference, in outer units."""

    wall_stress: Tensor  # [flow]
    mean_u: Tensor  # [flow, y]
    total_stress: Tensor  # [flow, y]: viscous, resolved and subgrid
    spectrum_x: Tensor  # [3, flow, y, kx]
    spectrum_z: Tensor  # [3, flow, y, kz]
    stiffness: Tensor  # [flow]: above 1 the closure, and not advection, limits dt


class Rollout(Unrolling):
    """A batch of continuing flows, sampled at every step."""

    def __init__(self, closure: Closure, channel: VelocityVorticity, state: Tensor, cfl: Tensor) -> None:
        super().__init__(closure, channel, state, cfl)
        self._advective_dt = torch.zeros_like(cfl)
        self._wall_flux, self._shear = map(self.grid.tensor, (self.grid.axis.wall_flux, self.grid.axis.balanced_shear))
        self.history: list[Tensor] = []
        with torch.no_grad():
            velocity = channel.velocity(state)
            self._total = self._measure(velocity, self.subgrid(velocity, self.dt))
        self._sensitivity = Sample(*map(torch.zeros_like, self._total))

    @torch.no_grad()
    def run(self, steps: int) -> Sample:
        """Advance by `steps` of a run's dt, and return the mean of their samples."""
        advection, damping = self._limiting_rates()
        self._advective_dt.copy_(self.cfl / advection)
        self._set_dt(stable_dt(advection, damping, self.cfl))

        self.history.clear()
        for total in self._total:
            total.zero_()
        self.history = self._advance(steps)
        return Sample(*(total / steps for total in self._total))

    def gradient(self, sensitivity: Sample, *, decay: float = 1.0) -> Tensor:
        """The gradient of sum(sensitivity * the last window's mean) in the closure's parameters, flattened.

        Multiplying the adjoint by a `decay` below 1 at each step offsets its chaotic growth, at the price of a bias.
        """
        for buffer, values in zip(self._sensitivity, sensitivity, strict=True):
            buffer.copy_(values / len(self.history))
        self._start_adjoint(decay)
        self._retrace(self.history)
        return self._gradient.clone()

    def _measure(self, velocity: Tensor, subgrid: SubgridForce) -> Sample:
        grid = self.grid
        moments = plane_moments(grid, velocity)
        mean_u = moments.mean[0].clone()
        viscosity, modelled = self.subgrid.viscosity[..., 0, 0], subgrid.mean_stress[3]
        stress = viscosity * (mean_u @ self._shear.T) - modelled
        return Sample(
            wall_stress=viscosity[..., 0] * grid.wall_slope(mean_u) - modelled @ self._wall_flux,
            mean_u=mean_u,
            total_stress=stress - moments.uv,
            spectrum_x=moments.spectrum_x,
            spectrum_z=moments.spectrum_z,
            stiffness=subgrid.damping_rate * self._advective_dt / DAMPING_LIMIT,
        )
