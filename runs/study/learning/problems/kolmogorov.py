"""Two-dimensional Navier-Stokes on (0, 2 pi)^2 with the vorticity forcing -4 cos 4y, in the periodic solver.

The plane is the solver's x-z plane, on a grid with one point in its third direction. Fields are [flow, y, x].
"""

import math

import numpy as np
import torch
from torch import Tensor

from eddywall.solver.flow import Flow
from eddywall.solver.fourier import to_grid, to_modes
from eddywall.solver.periodic.axis import PeriodicAxis
from eddywall.solver.periodic.box import PeriodicBox
from eddywall.solver.periodic.grid import PeriodicGrid

FORCED_WAVE = 4
CFL = 1.3  # dt times the largest of (|u| + |v|) k. The scheme is stable up to sqrt(3)
LONGEST_STEP = 0.02
STEPS_BETWEEN_CHECKS = 8


class KolmogorovFlow:
    """Advances a batch of `flows` vorticity fields, dx v - dy u, with `modes` modes each way."""

    def __init__(self, modes: int, viscosity: float, flows: int, device: torch.device | str = "cpu") -> None:
        box = np.full((flows, 2), 2 * math.pi)
        self.grid = PeriodicGrid((modes, 1, modes), box, PeriodicAxis(1), dtype=torch.float32, device=device)
        self.equations = PeriodicBox(self.grid, Flow(viscosity, pressure_gradient=0.0, frame_velocity=0.0))
        force = torch.zeros(3, flows, 1, modes, modes, device=device)
        force[0] = self.grid.tensor(np.sin(FORCED_WAVE * 2 * math.pi / modes * np.arange(modes)))[:, None]
        self.force = to_modes(force)

    def advance(self, vorticity: Tensor, duration: float) -> Tensor:
        eta = -to_modes(vorticity[:, None])
        eta[..., 0, 0] = 0
        state = torch.stack([torch.zeros_like(eta), eta])
        while duration > 0:
            steps = math.ceil(duration / self._stable_dt(state))
            time_step, taken = self.equations.time_step(duration / steps), min(steps, STEPS_BETWEEN_CHECKS)
            for _ in range(taken):
                state = self.equations.step(state, time_step, self.force)
            duration *= 1 - taken / steps
        state[..., 0, 0] = 0  # the mean velocity, which is only round-off
        return -to_grid(state[1, :, 0])

    def _stable_dt(self, state: Tensor) -> float:
        rate = float(to_grid(self.equations.velocity(state)).abs().sum(0).max()) * self.grid.modes[0] / 2
        if not math.isfinite(rate):
            raise FloatingPointError("the flow diverged")
        return CFL / max(rate, CFL / LONGEST_STEP)


def truncated(vorticity: Tensor, points: int) -> Tensor:
    """The modes that a grid of `points` each way resolves, on that grid."""
    return to_grid(to_modes(vorticity, (points, points)))
