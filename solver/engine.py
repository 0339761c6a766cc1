"""What a back end is: something that holds a velocity field and advances it under a given force."""

from typing import Protocol

import torch
from torch import Tensor

from eddywall.solver.channel import Channel
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid
from eddywall.solver.periodic.box import PeriodicBox
from eddywall.solver.periodic.grid import PeriodicGrid
from eddywall.solver.time_scheme import SPALART_MOSER_ROGERS, Scheme
from eddywall.solver.velocity_vorticity import VelocityVorticity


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


def equations_on(grid: Grid, flow: Flow, scheme: Scheme = SPALART_MOSER_ROGERS) -> VelocityVorticity:
    """The differentiable solver that suits `grid`. Only the periodic one has a choice of `scheme`."""
    if isinstance(grid, PeriodicGrid):
        return PeriodicBox(grid, flow, scheme)
    if scheme != SPALART_MOSER_ROGERS:
        raise ValueError("the Chebyshev solver has only the Runge-Kutta scheme")
    return Channel(grid, flow)


class TorchEngine:
    """The torch and penalized back ends. Their tensors change in place, so that a CUDA graph can replay a step."""

    fits_cuda_graph = True

    def __init__(self, grid: Grid, flow: Flow, scheme: Scheme = SPALART_MOSER_ROGERS) -> None:
        self.grid, self.flow = grid, flow
        self.equations = equations_on(grid, flow, scheme)
        self.state = torch.zeros(2, *self.equations.laplacian.shape, dtype=grid.dtype.to_complex(), device=grid.device)
        self.time_step = self.equations.time_step(1.0)

    def velocity(self) -> Tensor:
        return self.equations.velocity(self.state)

    def set_velocity(self, velocity: Tensor) -> None:
        self.state.copy_(self.equations.state(velocity))

    def set_dt(self, dt: float) -> None:
        self.equations.retime(self.time_step, dt)

    @torch.no_grad()
    def advance(self, force: Tensor | None) -> None:
        self.state.copy_(self.equations.step(self.state, self.time_step, force))
