"""What a back end is: something that holds a velocity field and advances it under a given force."""

from typing import Protocol

import torch
from torch import Tensor

from eddywall.solver.channel import Channel
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid


class Engine(Protocol):
    """Velocities and forces are columns [3, y, kz, kx] on `grid`. Everything else is shared between back ends."""

    grid: Grid
    flow: Flow
    fits_cuda_graph: bool  # whether a whole step stays on the device, and changes its tensors in place

    def velocity(self) -> Tensor: ...

    def set_velocity(self, velocity: Tensor) -> None:
        """Start from a solenoidal field that meets the wall conditions."""

    def set_dt(self, dt: float) -> None:
        """Prepare for steps of `dt`."""

    def advance(self, force: Tensor | None) -> None:
        """Take one step, holding `force` fixed."""


class TorchEngine:
    """The torch back end. Its tensors change in place, so that a CUDA graph can replay a step."""

    fits_cuda_graph = True

    def __init__(self, grid: Grid, flow: Flow) -> None:
        self.grid, self.flow = grid, flow
        self.channel = Channel(grid, flow)
        self.state = self.channel.laplacian.new_zeros(2, *self.channel.laplacian.shape, dtype=grid.dtype.to_complex())
        self.time_step = self.channel.time_step(1.0)

    def velocity(self) -> Tensor:
        return self.channel.velocity(self.state)

    def set_velocity(self, velocity: Tensor) -> None:
        self.state.copy_(self.channel.state(velocity))

    def set_dt(self, dt: float) -> None:
        self.channel.retime(self.time_step, dt)

    @torch.no_grad()
    def advance(self, force: Tensor | None) -> None:
        self.state.copy_(self.channel.step(self.state, self.time_step, force))
