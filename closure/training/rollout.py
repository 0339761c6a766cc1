"""Time averages over a window of solver steps, and their gradient by the discrete adjoint."""

import contextlib
from typing import NamedTuple

import torch
from torch import Tensor

from eddywall.solver.channel import Channel
from eddywall.solver.closure import Closure
from eddywall.solver.cuda_graph import graphed
from eddywall.solver.moments import plane_moments
from eddywall.solver.stability import DAMPING_LIMIT, advection_rate, stable_dt
from eddywall.solver.subgrid import Subgrid, SubgridForce


class Sample(NamedTuple):
    """The statistics that training compares with a reference, in outer units."""

    wall_stress: Tensor  # [flow]
    mean_u: Tensor  # [flow, y]
    total_stress: Tensor  # [flow, y]: viscous, resolved and subgrid
    spectrum_x: Tensor  # [3, flow, y, kx]
    spectrum_z: Tensor  # [3, flow, y, kz]
    stiffness: Tensor  # [flow]: above 1 the closure, and not advection, limits dt


class Rollout:
    """A batch of continuing flows on one set of modes, each with its own box, viscosity and dt.

    Only the states of a window are stored. The backward sweep recomputes one step at a time, so memory grows by
    8 bytes per mode and step in float32, and on a GPU each direction is one CUDA graph whatever the window.
    """

    def __init__(self, closure: Closure, channel: Channel, state: Tensor, cfl: Tensor) -> None:
        self.channel, self.grid, self.state, self.cfl = channel, channel.grid, state, cfl
        self.parameters = list(closure.parameters())
        self.subgrid = Subgrid(closure, self.grid, channel.flow)
        self.dt, self._advective_dt = torch.zeros_like(cfl), torch.zeros_like(cfl)
        self.time_step = channel.time_step(torch.ones_like(cfl))
        self.history: list[Tensor] = []
        with torch.no_grad():
            self._total = self._observe(state)[0]
        self._sensitivity = Sample(*map(torch.zeros_like, self._total))
        self._cursor, self._adjoint, self._decay = state.clone(), torch.zeros_like(state), self.grid.tensor(1.0)
        self._gradient = self.grid.tensor(0.0).repeat(sum(parameter.numel() for parameter in self.parameters))

        self._forward, self._backward = self._step_forward, self._step_backward
        self.stream: contextlib.AbstractContextManager = contextlib.nullcontext()
        if self.grid.device.type == "cuda":  # its own stream lets several batches share the GPU
            self._forward, self._backward = graphed(self._step_forward), graphed(self._step_backward)
            self.stream = torch.cuda.stream(torch.cuda.Stream())

    @torch.no_grad()
    def run(self, steps: int) -> Sample:
        """Advance by `steps` of the stable dt, and return the mean of their samples."""
        advection, damping = (
            self.advection_rate(),
            self.subgrid(self.channel.velocity(self.state), self.dt).damping_rate,
        )
        self._advective_dt.copy_(self.cfl / advection)
        self.dt.copy_(stable_dt(advection, damping, self.cfl))
        self.channel.retime(self.time_step, self.dt)

        self.history = []
        for total in self._total:
            total.zero_()
        for _ in range(steps):
            self.history.append(self.state.clone())
            self._forward()
        return Sample(*(total / steps for total in self._total))

    def advection_rate(self) -> Tensor:
        return advection_rate(self.grid, self.channel.flow, self.channel.velocity(self.state))

    def gradient(self, sensitivity: Sample, *, decay: float = 1.0) -> Tensor:
        """The gradient of sum(sensitivity * the last window's mean) in the closure's parameters, flattened.

        Multiplying the adjoint by a `decay` below 1 at each step offsets its chaotic growth, at the price of a bias.
        """
        for buffer, values in zip(self._sensitivity, sensitivity, strict=True):
            buffer.copy_(values / len(self.history))
        self._decay.fill_(decay)
        self._adjoint.zero_()
        self._gradient.zero_()
        for state in reversed(self.history):
            self._cursor.copy_(state)
            self._backward()
        return self._gradient.clone()

    def _observe(self, state: Tensor) -> tuple[Sample, SubgridForce]:
        grid = self.grid
        velocity = self.channel.velocity(state)
        subgrid = self.subgrid(velocity, self.dt)
        moments = plane_moments(grid, velocity)
        mean_u = moments.mean[0].clone()
        stress = self.subgrid.viscosity[..., 0, 0] * (mean_u @ grid.derivative.T) - subgrid.mean_stress[3]
        sample = Sample(
            wall_stress=stress @ (grid.wall_values[0] - grid.wall_values[1]) / 2,
            mean_u=mean_u,
            total_stress=stress - moments.uv,
            spectrum_x=moments.spectrum_x,
            spectrum_z=moments.spectrum_z,
            stiffness=subgrid.damping_rate * self._advective_dt / DAMPING_LIMIT,
        )
        return sample, subgrid

    def _step_forward(self) -> None:
        sample, subgrid = self._observe(self.state)
        self.state.copy_(self.channel.step(self.state, self.time_step, subgrid.force))
        for total, value in zip(self._total, sample, strict=True):
            total += value

    def _step_backward(self) -> None:
        with torch.enable_grad():
            state = self._cursor.detach().requires_grad_()
            sample, subgrid = self._observe(state)
            after = self.channel.step(state, self.time_step, subgrid.force)
        adjoint, *gradients = torch.autograd.grad(
            [after, *sample], [state, *self.parameters], [self._adjoint, *self._sensitivity], materialize_grads=True
        )
        torch.mul(adjoint, self._decay, out=self._adjoint)
        self._gradient += torch.cat([gradient.flatten() for gradient in gradients])
