"""Training flows that share their modes and so advance together."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from eddywall.closure.training.equilibrium import Equilibrium
from eddywall.closure.training.goals import Errors, Goals, loss
from eddywall.closure.training.rollout import Rollout, Sample
from eddywall.closure.training.unrolling import clip_gradient
from eddywall.postprocess.references import Reference
from eddywall.solver.axis import Axis, ChebyshevAxis
from eddywall.solver.closure import Closure
from eddywall.solver.engine import equations_on
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid
from eddywall.solver.initial import turbulent_start
from eddywall.solver.periodic.axis import PeriodicAxis
from eddywall.solver.periodic.grid import PeriodicGrid
from eddywall.solver.time_scheme import SPALART_MOSER_ROGERS, Scheme

ANTICIPATION = 0.3
RUNAWAY_CFL = 6.0
ATTEMPTS = 4  # at one window, before a flow's blow-up ends the training


def resolution_in_wall_units(
    re_tau: float, modes: tuple[int, int, int], box: tuple[float, float], axis: Axis | None = None
) -> dict[str, float]:
    nx, ny, nz = modes
    return {
        "re_tau": re_tau,
        "dx_plus": re_tau * box[0] / nx,
        "dz_plus": re_tau * box[1] / nz,
        "first_y_plus": re_tau * float(1 + (axis or ChebyshevAxis(ny)).heights[1]),
    }


@dataclass(frozen=True)
class TrainingFlow:
    """A channel at the bulk Reynolds number of its reference."""

    reference: Reference
    modes: tuple[int, int, int]
    box: tuple[float, float]
    cfl: float
    weight: float = 1.0
    walls: PeriodicAxis | None = None  # for the penalized solver
    scheme: Scheme = SPALART_MOSER_ROGERS

    @property
    def batch_key(self) -> Hashable:
        """Flows with the same key can advance as one batch."""
        return self.modes, self.scheme, self.walls and (self.walls.cell, self.walls.penetration)

    def grid(self, box: ArrayLike, device: torch.device | str = "cpu") -> Grid:
        if self.walls is None:
            return Grid(self.modes, box, dtype=torch.float32, device=device)
        return PeriodicGrid(self.modes, box, self.walls, dtype=torch.float32, device=device)

    @property
    def resolution(self) -> dict[str, float]:
        """In the reference's wall units."""
        return resolution_in_wall_units(self.reference.re_tau, self.modes, self.box, self.walls)


class Batch:
    """The flows' rollout, their goals, and a running mean of their statistics.

    The loss is linearised about that running mean. It then judges long-time statistics, and does not reward a
    closure for calming the fluctuations from one window to the next.
    """

    def __init__(self, closure: Closure, flows: Sequence[TrainingFlow], *, seed: int, device: torch.device) -> None:
        self.flows = flows
        viscosities = np.array([1 / flow.reference.re_bulk for flow in flows])
        grid = flows[0].grid([flow.box for flow in flows], device)
        channel = equations_on(grid, Flow(viscosities), flows[0].scheme)
        starts = [
            turbulent_start(flow.grid(flow.box), Flow(viscosity), seed + index)
            for index, (flow, viscosity) in enumerate(zip(flows, viscosities, strict=True))
        ]
        state = channel.state(torch.stack(starts, dim=1).to(device))
        self.rollout = Rollout(closure, channel, state, grid.tensor([flow.cfl for flow in flows]))
        self.goals = Goals(grid, [flow.reference for flow in flows])
        self.equilibrium = Equilibrium(grid, self.goals.mean_u, self.goals.wall_stress)
        self.weights = grid.tensor([flow.weight for flow in flows])
        self.fallback = state.clone()
        self.running = self.rollout.run(1)
        self.typical_norm = grid.tensor(0.0)

    def tensors(self) -> dict[str, Tensor]:
        """All that changes in training."""
        own = {"state": self.rollout.state, "dt": self.rollout.dt, "fallback": self.fallback}
        return own | {"typical_norm": self.typical_norm} | self.running._asdict()

    def advance(self, steps: int) -> Sample:
        return self.rollout.run(steps)

    def rewind_failures(self) -> list[int]:
        """Send flows that blew up in the last window back to `fallback`, and give their places in `flows`."""
        state = self.rollout.state
        failed = ~(self.rollout.advection_rate() * self.rollout.dt < RUNAWAY_CFL)
        if not failed.any():
            return []
        state[:, failed] = self.fallback[:, failed]
        return failed.nonzero().flatten().tolist()

    def remember(self, sample: Sample, memory: float) -> None:
        self.running = Sample(*(torch.lerp(new, old, memory) for new, old in zip(sample, self.running, strict=True)))

    def loss(self, sample: Sample, tolerances: Sequence[float]) -> tuple[Tensor, Errors]:
        errors = self.goals.errors(sample)
        return loss(errors, tolerances) @ self.weights, errors

    def gradient(self, tolerances: Sequence[float], decay: float) -> Tensor:
        """The last window's gradient, clipped."""
        running = Sample(*(each.detach().requires_grad_() for each in self.running))
        # The prediction is noisy, so it gives the whole gradient but only a part of the error.
        settled = (
            far + (1 - ANTICIPATION) * (now - far).detach()
            for now, far in zip(running, self.equilibrium(running), strict=True)
        )
        sensitivity = torch.autograd.grad(self.loss(Sample(*settled), tolerances)[0], running, materialize_grads=True)
        return clip_gradient(self.rollout.gradient(Sample(*sensitivity), decay=decay), self.typical_norm)
