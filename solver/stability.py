"""The limits on the time step: advection, the closure and penalized solids are all explicit."""

import math

import torch
from torch import Tensor

from eddywall.solver.flow import Flow
from eddywall.solver.fourier import to_grid
from eddywall.solver.grid import Grid

# The CFL number is dt max(|u - frame| k_x + |v| k_y + |w| k_z), with the largest resolved wavenumbers.
DEFAULT_CFL = 2.4
# The closure's force is held over a step, as in forward Euler, which is stable to dt * rate = 2.
DAMPING_LIMIT = 1.8
LONGEST_STEP = 0.25  # a quiescent flow sets no limit of its own
MEAN_SHARE_OF_LIMIT = 0.82  # what a run's ladder of time steps gives on average


def advection_rate(grid: Grid, flow: Flow, velocity: Tensor) -> Tensor:
    """The CFL number per unit dt, over all ranks: [...]. It is not finite if the field is not."""
    u, v, w = to_grid(grid.transpose.to_planes(velocity))
    rate = (u - flow.frame_velocity).abs() * grid.kx[..., -1:]
    rate.addcmul_(v.abs(), math.pi / grid.dy[grid.y_block])
    rate.addcmul_(w.abs(), grid.kz.amax(-2, keepdim=True))
    return grid.ranks.max(rate.amax((-3, -2, -1)))


def penalty_rate(grid: Grid, flow: Flow) -> Tensor:
    """1 / eta, or 0 without a penalized solid: [...]."""
    return grid.tensor(grid.largest_penalty * flow.viscosity)


def stable_dt(advection: Tensor, damping: Tensor, cfl: float | Tensor) -> Tensor:
    """The longest step that both rates allow."""
    return 1 / torch.maximum(advection / cfl, damping / DAMPING_LIMIT)
