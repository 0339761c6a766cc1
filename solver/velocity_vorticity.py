"""Navier-Stokes in velocity-vorticity form (Kim, Moin & Moser 1987), differentiable in torch.

With N = (u - frame velocity) x curl u + force, and eta = dz u - dx w:

    dt lap v = nu lap lap v - dy (dx N_x + dz N_z) + (dxx + dzz) N_y
    dt eta   = nu lap eta + dz N_x - dx N_z

The mean flow obeys the same Helmholtz equation as eta, so eta's empty (0, 0) mode holds U + i W.
A state is the amplitudes of v and eta in the eigenbasis of the grid's y axis, as columns: [2, ..., amplitude, kz, kx].
On the CPU, `kernels` step the flows from the same `pointwise` formulas and tables, and retrace those steps.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from eddywall.solver import kernels, pointwise
from eddywall.solver.chebyshev import Array
from eddywall.solver.cross import dealiased_cross
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid, along_y
from eddywall.solver.time_scheme import Scheme, Stage
from eddywall.solver.transpose import Transpose
from eddywall.solver.wall_normal import Eigenbasis

if TYPE_CHECKING:
    from eddywall.solver.kernels.batch import CompiledBatch


class ImplicitSolve(NamedTuple):
    """The tables that solve one stage at one dt."""

    stage: Stage
    gain: Tensor  # dt / (1 - beta dt nu lap)
    drive_response: Tensor  # the mean flow that a uniform force adds, per unit of bulk velocity: [..., amplitude]
    wall_response: Tensor | None = None  # what a unit slope of v at a wall, even or odd, must take from each amplitude


type TimeStep = tuple[ImplicitSolve, ...]


class Planes(NamedTuple):
    """The heights, symmetric about the centre, at which `kernels` evaluate `explicit_force`."""

    basis: Eigenbasis
    passive: int = 0  # so many at either end hold the velocity in the moving frame, and the others its advection
    steady_force: Array | float = 0.0  # the amplitudes of a mean force along x
    from_points: Array | None = None  # carries a force to these heights, unless they are the grid's


class VelocityVorticity(ABC):
    """Maps states to states. It holds tables, and no flow field."""

    def __init__(self, grid: Grid, flow: Flow, scheme: Scheme) -> None:
        self.grid, self.flow, self.scheme, axis = grid, flow, scheme, grid.axis
        self.synthesis, self.projection = grid.tensor(axis.basis.synthesis), grid.tensor(axis.basis.projection)
        self.uniform = grid.tensor(axis.basis.projection[0] @ axis.is_fluid)
        self.average = grid.tensor(axis.weights @ axis.basis.synthesis[0])

        is_mean = (grid.column_kx == 0) & (grid.kz == 0)
        self.k = pointwise.wavenumbers(grid.column_kx, grid.kz, is_mean.to(grid.dtype))
        laplacian = grid.tensor(axis.basis.eigenvalues)[:, None, None] - self.k.k_squared
        self.viscosity = grid.per_flow(flow.viscosity)
        self.diffusion = self.viscosity * laplacian
        self.viscosities = np.broadcast_to(flow.viscosity, self.diffusion.shape[:-3])
        self.laplacian = laplacian.masked_fill(laplacian == 0, -1)  # only ever divides the mean of v, which is zero

    @abstractmethod
    def state(self, velocity: Tensor) -> Tensor:
        """The state of a velocity [3, ..., y, kz, kx]."""

    @abstractmethod
    def explicit_force(self, state: Tensor) -> Tensor:
        """The terms of N that follow from the state, as columns."""

    @abstractmethod
    def planes(self, viscosity: float) -> Planes | None:
        """For one flow of the batch. Nothing if the kernels cannot step it."""

    def velocity(self, state: Tensor) -> Tensor:
        """The velocity of a state, as columns: [3, ..., y, kz, kx]."""
        compiled = self._compiled_for(state)
        velocity = self._velocity(state) if compiled is None else compiled.velocity(state)
        if self.grid.holds_mean:
            velocity[..., 0, 0].imag.zero_()
        return velocity

    def time_step(self, dt: float | Tensor) -> TimeStep:
        """The implicit solves for a step of `dt`, one number or one for each flow."""
        solves = {stage: self._implicit_solve(stage, self.grid.per_flow(dt)) for stage in set(self.scheme)}
        return tuple(solves[stage] for stage in self.scheme)

    def retime(self, time_step: TimeStep, dt: float | Tensor) -> None:
        """Change the dt of `time_step` in place, as a CUDA graph needs."""
        for old, new in zip(time_step, self.time_step(dt), strict=True):
            for table, values in zip(old[1:], new[1:], strict=True):
                if table is not None and values is not None:
                    table.copy_(values)

    def step(self, state: Tensor, time_step: TimeStep, force: Tensor | None = None) -> Tensor:
        """Advance by one step, holding `force` (columns [3, ..., y, kz, kx]) fixed over the stages."""
        if kernels.accept(time_step[0].gain) and (compiled := self._compiled_for(state, force)):
            return compiled.step(state, time_step, force)
        previous = None
        for solve in time_step:
            explicit = self.explicit_force(state)
            tendency = self.project(explicit if force is None else explicit + force)
            if self.grid.holds_mean and self.flow.pressure_gradient is not None:
                tendency[1, ..., 0, 0] += self.flow.pressure_gradient * self.uniform
            state = self.solve_viscous(state, tendency, previous, solve)
            previous = tendency
        return state

    def advection(self, state: Tensor, synthesis: Tensor, transpose: Transpose) -> Tensor:
        """(u - frame velocity) x curl u, dealiased in x and z, as columns at the heights of `synthesis`."""
        (v, eta), (dv, deta) = along_y(synthesis[0], state), along_y(synthesis[1], state)
        u, w = pointwise.horizontal_velocity(self.k, dv, eta)
        ddv = along_y(synthesis[2], state[0])
        fields = torch.stack([u, v, w, *pointwise.vorticity(self.k, v, ddv, eta, deta)])
        if self.grid.holds_mean:
            fields[0, ..., 0, 0] -= self.flow.frame_velocity
        return transpose.to_columns(dealiased_cross(transpose.to_planes(fields)))

    def project(self, force: Tensor) -> Tensor:
        """The rate of change of the state under `force`, once the pressure has taken its share."""
        force_x, force_y, force_z = force
        divergence_slope = along_y(self.projection[1], pointwise.horizontal_divergence(self.k, force_x, force_z))
        v = pointwise.v_tendency(self.k, self.laplacian, divergence_slope, along_y(self.projection[0], force_y))
        return torch.stack([v, along_y(self.projection[0], pointwise.horizontal_curl(self.k, force_x, force_z))])

    def solve_viscous(self, state: Tensor, tendency: Tensor, previous: Tensor | None, solve: ImplicitSolve) -> Tensor:
        """One stage, which ends with the flow rate met if it is held."""
        state = pointwise.advance(state, tendency, previous, solve.stage, self.diffusion, solve.gain)
        if self.grid.holds_mean and self.flow.pressure_gradient is None:
            deficit = 1 - state[1, ..., 0, 0].real @ self.average
            state[1, ..., 0, 0] += deficit[..., None] * solve.drive_response
        return state

    def _compiled_for(self, state: Tensor, force: Tensor | None = None) -> CompiledBatch | None:
        """The kernels take one batch axis, and on one rank gradients in the state and the force."""
        fields = [state] if force is None else [state, force]
        if self.grid.ranks.size == 1:
            fields = [field.detach() for field in fields]
        return self._compiled if state.ndim <= 5 and kernels.accept(self.diffusion, *fields) else None

    @cached_property
    def _compiled(self) -> CompiledBatch | None:
        from eddywall.solver.kernels.batch import CompiledBatch
        from eddywall.solver.kernels.stepper import Stepper

        planes = {index: self.planes(float(viscosity)) for index, viscosity in np.ndenumerate(self.viscosities)}
        steppers = [Stepper(self, each, index) for index, each in planes.items() if each is not None]
        return CompiledBatch(steppers) if steppers else None

    def _velocity(self, state: Tensor) -> Tensor:
        v, eta = along_y(self.synthesis[0], state)
        u, w = pointwise.horizontal_velocity(self.k, along_y(self.synthesis[1], state[0]), eta)
        return torch.stack([u, v, w])

    def _implicit_solve(self, stage: Stage, dt: Tensor) -> ImplicitSolve:
        gain = dt / (1 - stage.beta * dt * self.diffusion)
        drive = gain[..., 0, 0] * self.uniform
        return ImplicitSolve(stage, gain, drive / (drive @ self.average)[..., None])
