"""The compiled step and velocity as differentiable functions of a batch of flows."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from eddywall.solver import kernels
from eddywall.solver.grid import along_y
from eddywall.solver.kernels.adjoint import Adjoint
from eddywall.solver.kernels.stepper import Stepper
from eddywall.solver.velocity_vorticity import ImplicitSolve, TimeStep


class CompiledBatch:
    """One stepper for each flow of the equations, or a single one that takes every flow of a batch in turn."""

    def __init__(self, steppers: list[Stepper]) -> None:
        self.steppers, planes = steppers, steppers[0].planes
        self.from_points = None if planes.from_points is None else steppers[0].equations.grid.tensor(planes.from_points)

    @cached_property
    def adjoints(self) -> list[Adjoint]:
        return [Adjoint(stepper) for stepper in self.steppers]

    def velocity(self, state: Tensor) -> Tensor:
        return _Velocity.apply(self, state)

    def step(self, state: Tensor, time_step: TimeStep, force: Tensor | None) -> Tensor:
        if force is not None and self.from_points is not None:
            force = along_y(self.from_points, force)
        is_taped = not kernels.accept(state, *([] if force is None else [force]))
        return _Step.apply(self, state, force, time_step, is_taped)


class _Velocity(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, batch: CompiledBatch, state: Tensor) -> Tensor:
        ctx.batch = batch
        return _joined([stepper.velocity(flow) for stepper, flow in _dealt(batch.steppers, state)], state)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        flows = _dealt(ctx.batch.adjoints, gradient)
        return None, _joined([adjoint.velocity(flow) for adjoint, flow in flows], gradient)


class _Step(torch.autograd.Function):
    """The tape holds each stage's velocity and curl."""

    @staticmethod
    def forward(
        ctx: Any, batch: CompiledBatch, state: Tensor, force: Tensor | None, time_step: TimeStep, is_taped: bool
    ) -> Tensor:
        flows = _dealt(batch.steppers, state)
        forces = [None] * len(flows) if force is None else _flows(force)
        tapes: list[list[np.ndarray] | None] = [[] if is_taped else None for _ in flows]
        ctx.batch, ctx.time_steps, ctx.tapes = batch, _time_steps(time_step, len(flows)), tapes
        arguments = zip(flows, ctx.time_steps, forces, tapes, strict=True)
        return _joined(
            [stepper.step(flow, solves, held, tape) for (stepper, flow), solves, held, tape in arguments], state
        )

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        arguments = zip(_dealt(ctx.batch.adjoints, gradient), ctx.time_steps, ctx.tapes, strict=True)
        states, forces = zip(*(adjoint.step(flow, *rest) for (adjoint, flow), *rest in arguments), strict=True)
        force = _joined(list(forces), gradient) if ctx.needs_input_grad[2] else None
        return None, _joined(list(states), gradient), force, None, None


def _flows(field: Tensor) -> list[Tensor]:
    return [field] if field.ndim == 4 else list(field.unbind(1))


def _joined(flows: list[Tensor], like: Tensor) -> Tensor:
    return flows[0] if like.ndim == 4 else torch.stack(flows, dim=1)


def _dealt[Worker](workers: list[Worker], field: Tensor) -> list[tuple[Worker, Tensor]]:
    flows = _flows(field)
    return list(zip(workers * len(flows) if len(workers) == 1 else workers, flows, strict=True))


def _time_steps(time_step: TimeStep, count: int) -> list[TimeStep]:
    def of_flow(solve: ImplicitSolve, index: int) -> ImplicitSolve:
        if solve.drive_response.ndim == 1:
            return solve
        wall_response = None if solve.wall_response is None else solve.wall_response[index]
        return ImplicitSolve(solve.stage, solve.gain[index], solve.drive_response[index], wall_response)

    return [tuple(of_flow(solve, index) for solve in time_step) for index in range(count)]
