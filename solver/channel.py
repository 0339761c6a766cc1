"""The channel equations in velocity-vorticity form (Kim, Moin & Moser 1987), differentiable in torch.

With N = (u - frame velocity) x curl u + force, and eta = dz u - dx w:

    dt lap v = nu lap lap v - dy (dx N_x + dz N_z) + (dxx + dzz) N_y,    v = dy v = 0 at the walls
    dt eta   = nu lap eta + dz N_x - dx N_z,                             eta = 0 at the walls

The mean flow obeys the same Helmholtz equation as eta, so eta's empty (0, 0) mode holds U + i W.
A state is the amplitudes of v and eta in the wall-normal eigenbasis, as columns: [2, ..., ny - 2, kz, kx].
One flow on the CPU that needs no gradient is stepped by `kernels`, from the same `pointwise` formulas and tables.
"""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from eddywall.solver import kernels, pointwise
from eddywall.solver.cross import cross
from eddywall.solver.flow import Flow
from eddywall.solver.fourier import dealiased_shape, to_grid, to_modes
from eddywall.solver.grid import Grid, along_y
from eddywall.solver.time_scheme import SPALART_MOSER_ROGERS, Stage
from eddywall.solver.wall_normal import wall_normal_basis

if TYPE_CHECKING:
    from eddywall.solver.kernels.stepper import Stepper


class ImplicitSolve(NamedTuple):
    """The tables that solve one stage at one dt."""

    stage: Stage
    gain: Tensor  # dt / (1 - beta dt nu lap)
    wall_response: Tensor  # what a unit slope of v at the wall, even or odd, must take from each amplitude
    drive_response: Tensor  # the mean flow that a uniform force adds, per unit of bulk velocity: [..., ny - 2]


type TimeStep = tuple[ImplicitSolve, ...]


class Channel:
    """Maps states to states. It holds tables, and no flow field."""

    def __init__(self, grid: Grid, flow: Flow) -> None:
        self.grid, self.flow = grid, flow
        self.basis = wall_normal_basis(grid.modes[1])
        self.synthesis, self.projection = grid.tensor(self.basis.synthesis), grid.tensor(self.basis.projection)
        self.wall_slope, self.wall_source = grid.tensor(self.basis.wall_slope), grid.tensor(self.basis.wall_source)
        self.uniform, self.average = grid.tensor(self.basis.uniform), grid.tensor(self.basis.average)

        is_mean = (grid.column_kx == 0) & (grid.kz == 0)
        self.k = pointwise.wavenumbers(grid.column_kx, grid.kz, is_mean.to(grid.dtype))
        self.laplacian = grid.tensor(self.basis.eigenvalues)[:, None, None] - self.k.k_squared
        self.diffusion = grid.per_flow(flow.viscosity) * self.laplacian

    def state(self, velocity: Tensor) -> Tensor:
        """The state of a solenoidal velocity [3, ..., y, kz, kx], made to meet the wall conditions."""
        u, v, w = velocity
        state = along_y(self.projection[0], torch.stack([v, pointwise.horizontal_curl(self.k, u, w)]))
        return torch.stack([self._clamp(state[0], self._wall_response(1 / self.laplacian)), state[1]])

    def velocity(self, state: Tensor) -> Tensor:
        """The velocity of a state, as columns: [3, ..., y, kz, kx]."""
        if self._is_fused(state):
            velocity = self._stepper.velocity(state)
        else:
            v, eta = along_y(self.synthesis[0], state)
            u, w = pointwise.horizontal_velocity(self.k, along_y(self.synthesis[1], state[0]), eta)
            velocity = torch.stack([u, v, w])
        if self.grid.holds_mean:
            velocity[..., 0, 0].imag.zero_()
        return velocity

    def time_step(self, dt: float | Tensor) -> TimeStep:
        """The implicit solves for a step of `dt`, one number or one for each flow."""
        dt = self.grid.per_flow(dt)
        solves = []
        for stage in SPALART_MOSER_ROGERS:
            gain = dt / (1 - stage.beta * dt * self.diffusion)
            drive = gain[..., 0, 0] * self.uniform
            drive = drive / (drive @ self.average)[..., None]
            solves.append(ImplicitSolve(stage, gain, self._wall_response(gain / self.laplacian), drive))
        return tuple(solves)

    def retime(self, time_step: TimeStep, dt: float | Tensor) -> None:
        """Change the dt of `time_step` in place, as a CUDA graph needs."""
        for old, new in zip(time_step, self.time_step(dt), strict=True):
            for table, values in zip(old[1:], new[1:], strict=True):
                table.copy_(values)

    def step(self, state: Tensor, time_step: TimeStep, force: Tensor | None = None) -> Tensor:
        """Advance by one step, holding `force` (columns [3, ..., y, kz, kx]) fixed over the stages."""
        if self._is_fused(state, time_step[0].gain, *([] if force is None else [force])):
            return self._stepper.step(state, time_step, force)
        previous = None
        for solve in time_step:
            advection = self.advection(state)
            tendency = self.tendency(advection if force is None else advection + force)
            state = self.solve_viscous(state, tendency, previous, solve)
            previous = tendency
        return state

    def advection(self, state: Tensor) -> Tensor:
        """(u - frame velocity) x curl u, dealiased in x and z, as columns."""
        nx, _, nz = self.grid.modes
        (v, eta), (dv, deta) = along_y(self.synthesis[0], state), along_y(self.synthesis[1], state)
        u, w = pointwise.horizontal_velocity(self.k, dv, eta)
        ddv = along_y(self.synthesis[2], state[0])
        fields = torch.stack([u, v, w, *pointwise.vorticity(self.k, v, ddv, eta, deta)])
        if self.grid.holds_mean:
            fields[0, ..., 0, 0] -= self.flow.frame_velocity
        velocity, vorticity = to_grid(self.grid.transpose.to_planes(fields), dealiased_shape(nz, nx)).chunk(2)
        return self.grid.transpose.to_columns(to_modes(cross(velocity, vorticity), (nz, nx)))

    def tendency(self, force: Tensor) -> Tensor:
        """The rate of change of the state under `force` and the driving pressure gradient."""
        force_x, force_y, force_z = force
        divergence_slope = along_y(self.projection[1], pointwise.horizontal_divergence(self.k, force_x, force_z))
        v = pointwise.v_tendency(self.k, self.laplacian, divergence_slope, along_y(self.projection[0], force_y))
        eta = along_y(self.projection[0], pointwise.horizontal_curl(self.k, force_x, force_z))
        if self.grid.holds_mean and self.flow.pressure_gradient is not None:
            eta[..., 0, 0] += self.flow.pressure_gradient * self.uniform
        return torch.stack([v, eta])

    def solve_viscous(self, state: Tensor, tendency: Tensor, previous: Tensor | None, solve: ImplicitSolve) -> Tensor:
        """One stage, which ends with the wall conditions met and, if it is held, the flow rate."""
        v, eta = pointwise.advance(state, tendency, previous, solve.stage, self.diffusion, solve.gain)
        state = torch.stack([self._clamp(v, solve.wall_response), eta])
        if self.grid.holds_mean and self.flow.pressure_gradient is None:
            deficit = 1 - eta[..., 0, 0].real @ self.average
            state[1, ..., 0, 0] += deficit[..., None] * solve.drive_response
        return state

    def _is_fused(self, state: Tensor, *others: Tensor) -> bool:
        return state.ndim == 4 and kernels.accept(state, *others)

    @cached_property
    def _stepper(self) -> "Stepper":
        from eddywall.solver.kernels.stepper import Stepper

        return Stepper(self.grid, self.flow, self.basis)

    def _wall_response(self, gain: Tensor) -> Tensor:
        """`gain` over the wall slope that it gives to the wall source of the same parity."""
        same_parity = (self.wall_source != 0).to(gain.dtype)
        slopes = same_parity @ ((self.wall_slope * self.wall_source.T) @ gain.flatten(-2))
        return gain / slopes.view(gain.shape)

    def _clamp(self, v: Tensor, wall_response: Tensor) -> Tensor:
        """Make dy v vanish at both walls: a rank-two correction, one for each parity."""
        return torch.addcmul(v, wall_response, along_y(self.wall_source, along_y(self.wall_slope, v)), value=-1)
