"""The error of an LES that starts from filtered DNS and should follow it, and its gradient."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from eddywall.closure.training.unrolling import Unrolling
from eddywall.solver.closure import Closure
from eddywall.solver.fourier import multiplicity
from eddywall.solver.grid import Grid
from eddywall.solver.moments import plane_moments
from eddywall.solver.stability import advection_rate, stable_dt
from eddywall.solver.velocity_vorticity import VelocityVorticity

# An unrelated field has an error of about 2.
BLOWN_UP = 100.0
# The LES may take this many times the steps that the advection of its target needs.
MOST_REFINEMENT = 16
QUIETEST = 1e-12  # fluctuation energy


def relative_error(grid: Grid, velocity: Tensor, target: Tensor) -> Tensor:
    """The energy of the difference over that of the target's fluctuations, in the whole channel: [flow]."""
    difference = torch.view_as_real(velocity - target).square().sum((0, -3, -1)) @ multiplicity(target)
    fluctuations = plane_moments(grid, target).spectrum_x.sum((0, -1))
    return difference @ grid.weights / (fluctuations @ grid.weights).clamp_min(QUIETEST)


class Leg(NamedTuple):
    """The steps from one frame to the next."""

    history: list[Tensor]
    end: Tensor
    target: Tensor


class Forecast(Unrolling):
    """A batch of windows of frames that lie `interval` apart."""

    def __init__(self, closure: Closure, channel: VelocityVorticity, cfl: Tensor, interval: float) -> None:
        state = channel.laplacian.new_zeros(2, *channel.laplacian.shape, dtype=channel.grid.dtype.to_complex())
        super().__init__(closure, channel, state, cfl)
        self.interval = interval
        self.legs: list[Leg] = []

    @torch.no_grad()
    def run(self, frames: Sequence[Tensor]) -> Tensor:
        """Start from the first frame, and return each window's mean error over the others, at most `BLOWN_UP`."""
        self.state.copy_(self.channel.state(frames[0]))
        self.legs = []
        for target in frames[1:]:
            steps = self._steps_to(target)
            self._divide_interval(steps)
            self.legs.append(Leg(self._advance(steps), self.state.clone(), target))
        errors = torch.stack([self._error(leg.end, leg.target) for leg in self.legs])
        return errors.mean(0).nan_to_num(BLOWN_UP).clamp_max(BLOWN_UP)

    def gradient(self, *, decay: float = 1.0) -> Tensor:
        """The gradient of the last run's mean error in the closure's parameters, flattened."""
        self._start_adjoint(decay)
        for leg in reversed(self.legs):
            with torch.enable_grad():
                end = leg.end.detach().requires_grad_()
                share = self._error(end, leg.target).mean() / len(self.legs)
            self._adjoint += torch.autograd.grad(share, end)[0]
            self._divide_interval(len(leg.history))
            self._retrace(leg.history)
        return self._gradient.clone()

    def _error(self, state: Tensor, target: Tensor) -> Tensor:
        return relative_error(self.grid, self.channel.velocity(state), target)

    def _steps_to(self, target: Tensor) -> int:
        """As many as the most demanding window needs. Those that have blown up do not count."""
        needed = (self.interval / stable_dt(*self._limiting_rates(), self.cfl)).nan_to_num(0, 0, 0)
        least = (self.interval * advection_rate(self.grid, self.channel.flow, target) / self.cfl).max()
        return math.ceil(needed.max().clamp(least, MOST_REFINEMENT * least.ceil()).item())

    def _divide_interval(self, steps: int) -> None:
        self._set_dt(torch.full_like(self.dt, self.interval / steps))
