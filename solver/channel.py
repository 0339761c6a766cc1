"""The channel equations in velocity-vorticity form (Kim, Moin & Moser 1987), differentiable in torch.

With N = (u - frame velocity) x curl u + force, and eta = dz u - dx w:

    dt lap v = nu lap lap v - dy (dx N_x + dz N_z) + (dxx + dzz) N_y,    v = dy v = 0 at the walls
    dt eta   = nu lap eta + dz N_x - dx N_z,                             eta = 0 at the walls

The mean flow obeys the same Helmholtz equation as eta, so eta's empty (0, 0) mode holds U + i W.
A state is the amplitudes of v and eta in the wall-normal eigenbasis, as columns: [2, ..., ny - 2, kz, kx].
"""

from typing import NamedTuple

import torch
from torch import Tensor

from eddywall.solver.flow import Flow
from eddywall.solver.fourier import dealiased_shape, to_grid, to_modes
from eddywall.solver.grid import Grid, along_y
from eddywall.solver.time_scheme import SPALART_MOSER_ROGERS, Stage
from eddywall.solver.wall_normal import wall_normal_basis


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

        self.k_squared = grid.column_kx**2 + grid.kz**2
        self.laplacian = grid.tensor(self.basis.eigenvalues)[:, None, None] - self.k_squared
        self.diffusion = grid.per_flow(flow.viscosity) * self.laplacian
        is_mean = (self.k_squared == 0).to(grid.dtype)
        self.is_fluctuation = 1 - is_mean
        self.ikx, self.ikz = 1j * grid.column_kx, 1j * grid.kz
        self.eta_from_u, self.eta_from_w = self.ikz + is_mean, 1j * is_mean - self.ikx
        norm = self.k_squared + is_mean
        self.u_from_slope, self.w_from_slope = self.ikx / norm, self.ikz / norm
        self.u_from_eta, self.w_from_eta = self.eta_from_u.conj() / norm, self.eta_from_w.conj() / norm

    def state(self, velocity: Tensor) -> Tensor:
        """The state of a solenoidal velocity [3, ..., y, kz, kx], made to meet the wall conditions."""
        u, v, w = velocity
        state = along_y(self.projection[0], torch.stack([v, self.eta_from_u * u + self.eta_from_w * w]))
        return torch.stack([self._clamp(state[0], self._wall_response(1 / self.laplacian)), state[1]])

    def velocity(self, state: Tensor) -> Tensor:
        """The velocity of a state, as columns: [3, ..., y, kz, kx]."""
        v, eta = along_y(self.synthesis[0], state)
        u, w = self._horizontal(along_y(self.synthesis[1], state[0]), eta)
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

    def step(self, state: Tensor, time_step: TimeStep, force: Tensor | None = None) -> Tensor:
        """Advance by one step, holding `force` (columns [3, ..., y, kz, kx]) fixed over the stages."""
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
        u, w = self._horizontal(dv, eta)
        du, dw = self._horizontal(along_y(self.synthesis[2], state[0]), deta)
        fields = torch.stack([u, v, w, dw - self.ikz * v, eta * self.is_fluctuation, self.ikx * v - du])
        if self.grid.holds_mean:
            fields[0, ..., 0, 0] -= self.flow.frame_velocity
        velocity, vorticity = to_grid(self.grid.transpose.to_planes(fields), dealiased_shape(nz, nx)).chunk(2)
        return self.grid.transpose.to_columns(to_modes(torch.linalg.cross(velocity, vorticity, dim=0), (nz, nx)))

    def tendency(self, force: Tensor) -> Tensor:
        """The rate of change of the state under `force` and the driving pressure gradient."""
        force_x, force_y, force_z = force
        curl = torch.addcmul(self.eta_from_u * force_x, self.eta_from_w, force_z)
        divergence = torch.addcmul(self.ikx * force_x, self.ikz, force_z)
        lap_v = torch.addcmul(
            along_y(self.projection[1], divergence), self.k_squared, along_y(self.projection[0], force_y)
        )
        eta = along_y(self.projection[0], curl)
        if self.grid.holds_mean and self.flow.pressure_gradient is not None:
            eta[..., 0, 0] += self.flow.pressure_gradient * self.uniform
        return torch.stack([lap_v / -self.laplacian, eta])

    def solve_viscous(self, state: Tensor, tendency: Tensor, previous: Tensor | None, solve: ImplicitSolve) -> Tensor:
        """One stage, as an increment so that float32 round-off does not bias the slow modes."""
        alpha, beta, gamma, zeta = solve.stage
        rate = torch.addcmul(gamma * tendency, self.diffusion, state, value=alpha + beta)
        if previous is not None:
            rate = torch.add(rate, previous, alpha=zeta)
        v, eta = torch.addcmul(state, solve.gain, rate)
        state = torch.stack([self._clamp(v, solve.wall_response), eta])
        if self.grid.holds_mean and self.flow.pressure_gradient is None:
            deficit = 1 - eta[..., 0, 0].real @ self.average
            state[1, ..., 0, 0] += deficit[..., None] * solve.drive_response
        return state

    def _horizontal(self, v_slope: Tensor, eta: Tensor) -> tuple[Tensor, Tensor]:
        """u and w from continuity and the definition of eta."""
        return (
            torch.addcmul(self.u_from_slope * v_slope, self.u_from_eta, eta),
            torch.addcmul(self.w_from_slope * v_slope, self.w_from_eta, eta),
        )

    def _wall_response(self, gain: Tensor) -> Tensor:
        """`gain` over the wall slope that it gives to the wall source of the same parity."""
        same_parity = (self.wall_source != 0).to(gain.dtype)
        slopes = same_parity @ ((self.wall_slope * self.wall_source.T) @ gain.flatten(-2))
        return gain / slopes.view(gain.shape)

    def _clamp(self, v: Tensor, wall_response: Tensor) -> Tensor:
        """Make dy v vanish at both walls: a rank-two correction, one for each parity."""
        return torch.addcmul(v, wall_response, along_y(self.wall_source, along_y(self.wall_slope, v)), value=-1)
