"""Solver steps that can be retraced by the discrete adjoint."""

import contextlib
from collections.abc import Sequence

import torch
from torch import Tensor

from eddywall.solver.closure import Closure
from eddywall.solver.cuda_graph import graphed
from eddywall.solver.stability import LONGEST_STEP, MEAN_SHARE_OF_LIMIT, advection_rate, penalty_rate
from eddywall.solver.subgrid import Subgrid, SubgridForce
from eddywall.solver.velocity_vorticity import VelocityVorticity


class Unrolling:
    """A batch of flows on one set of modes, each with its own box, viscosity and dt.

    Only the states are stored. The backward sweep recomputes one step at a time, so memory grows by 8 bytes per mode
    and step in float32, and on a GPU each direction is one CUDA graph however many steps there are.

    A subclass may `_measure` every step. It then supplies `_total`, to which the forward sweep adds the measurements,
    and `_sensitivity`, the derivative of its loss in each step's measurements.
    """

    def __init__(self, closure: Closure, channel: VelocityVorticity, state: Tensor, cfl: Tensor) -> None:
        self.channel, self.grid, self.state, self.cfl = channel, channel.grid, state, cfl
        self.parameters = closure.trainable()
        self.subgrid = Subgrid(closure, self.grid, channel.flow)
        self.dt, self.time_step = torch.zeros_like(cfl), channel.time_step(torch.ones_like(cfl))
        self._total: Sequence[Tensor] = ()
        self._sensitivity: Sequence[Tensor] = ()
        self._cursor, self._adjoint, self._decay = state.clone(), torch.zeros_like(state), self.grid.tensor(1.0)
        self._gradient = self.grid.tensor(0.0).repeat(sum(parameter.numel() for parameter in self.parameters))

        self._forward, self._backward = self._step_forward, self._step_backward
        self.stream: contextlib.AbstractContextManager = contextlib.nullcontext()
        if self.grid.device.type == "cuda":  # its own stream lets several batches share the GPU
            self._forward, self._backward = graphed(self._step_forward), graphed(self._step_backward)
            self.stream = torch.cuda.stream(torch.cuda.Stream())

    def advection_rate(self) -> Tensor:
        return advection_rate(self.grid, self.channel.flow, self.channel.velocity(self.state))

    def _limiting_rates(self) -> tuple[Tensor, Tensor]:
        """The rates of advection and damping for which `stable_dt` gives the mean dt of a run.

        A closure learns the errors of the time scheme too, so it must train with the steps that it will meet.
        """
        velocity, flow = self.channel.velocity(self.state), self.channel.flow
        advection = advection_rate(self.grid, flow, velocity).maximum(self.cfl / LONGEST_STEP)
        damping = self.subgrid(velocity, self.dt).damping_rate.maximum(penalty_rate(self.grid, flow))
        return advection, damping / MEAN_SHARE_OF_LIMIT

    def _set_dt(self, dt: Tensor) -> None:
        self.dt.copy_(dt)
        self.channel.retime(self.time_step, self.dt)

    def _advance(self, steps: int) -> list[Tensor]:
        """Returns the state before each step."""
        history = []
        for _ in range(steps):
            history.append(self.state.clone())
            self._forward()
        return history

    def _start_adjoint(self, decay: float) -> None:
        self._decay.fill_(decay)
        self._adjoint.zero_()
        self._gradient.zero_()

    def _retrace(self, history: Sequence[Tensor]) -> None:
        """Carry `_adjoint` back through steps of the present dt, and add to `_gradient`."""
        for state in reversed(history):
            self._cursor.copy_(state)
            self._backward()

    def _measure(self, velocity: Tensor, subgrid: SubgridForce) -> Sequence[Tensor]:
        return ()

    def _step(self, state: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        velocity = self.channel.velocity(state)
        subgrid = self.subgrid(velocity, self.dt)
        measured = self._measure(velocity, subgrid)
        return self.channel.step(state, self.time_step, subgrid.force), measured

    def _step_forward(self) -> None:
        after, measured = self._step(self.state)
        self.state.copy_(after)
        for total, value in zip(self._total, measured, strict=True):
            total += value

    def _step_backward(self) -> None:
        with torch.enable_grad():
            state = self._cursor.detach().requires_grad_()
            after, measured = self._step(state)
        adjoint, *gradients = torch.autograd.grad(
            [after, *measured], [state, *self.parameters], [self._adjoint, *self._sensitivity], materialize_grads=True
        )
        torch.mul(adjoint, self._decay, out=self._adjoint)
        self._gradient += torch.cat([gradient.flatten() for gradient in gradients])


def clip_gradient(gradient: Tensor, typical_norm: Tensor) -> Tensor:
    """Chaos gives a gradient heavy tails, so cut it to twice `typical_norm`, and update that running mean in place."""
    gradient = gradient.nan_to_num(0, 0, 0)
    norm = gradient.norm()
    typical = torch.where(typical_norm > 0, typical_norm, norm)
    clipped = torch.minimum(norm, 2 * typical)
    typical_norm.copy_(torch.lerp(typical, clipped, 0.1))
    return gradient * (clipped / (norm + 1e-30))
