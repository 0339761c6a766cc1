"""The equations of `velocity_vorticity` between two walls, where v = dy v = eta = 0, by the Chebyshev-tau method."""

import torch
from torch import Tensor

from eddywall.solver import pointwise
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid, along_y
from eddywall.solver.time_scheme import SPALART_MOSER_ROGERS, Stage
from eddywall.solver.velocity_vorticity import ImplicitSolve, Planes, VelocityVorticity
from eddywall.solver.wall_normal import TauBasis


class Channel(VelocityVorticity):
    """The basis vanishes at the walls, which leaves only dy v = 0 to be imposed."""

    def __init__(self, grid: Grid, flow: Flow) -> None:
        super().__init__(grid, flow, SPALART_MOSER_ROGERS)
        basis = grid.axis.basis
        assert isinstance(basis, TauBasis)
        self.wall_slope, self.wall_source = grid.tensor(basis.wall_slope), grid.tensor(basis.wall_source)

    def state(self, velocity: Tensor) -> Tensor:
        """The state of a solenoidal velocity [3, ..., y, kz, kx], made to meet the wall conditions."""
        u, v, w = velocity
        state = along_y(self.projection[0], torch.stack([v, pointwise.horizontal_curl(self.k, u, w)]))
        return self._clamp(state, self._wall_response(1 / self.laplacian))

    def explicit_force(self, state: Tensor) -> Tensor:
        return self.advection(state, self.synthesis, self.grid.transpose)

    def planes(self, viscosity: float) -> Planes:
        return Planes(self.grid.axis.basis)

    def solve_viscous(self, state: Tensor, tendency: Tensor, previous: Tensor | None, solve: ImplicitSolve) -> Tensor:
        assert solve.wall_response is not None
        return self._clamp(super().solve_viscous(state, tendency, previous, solve), solve.wall_response)

    def _implicit_solve(self, stage: Stage, dt: Tensor) -> ImplicitSolve:
        solve = super()._implicit_solve(stage, dt)
        return solve._replace(wall_response=self._wall_response(solve.gain / self.laplacian))

    def _wall_response(self, gain: Tensor) -> Tensor:
        """`gain` over the wall slope that it gives to the wall source of the same parity."""
        same_parity = (self.wall_source != 0).to(gain.dtype)
        slopes = same_parity @ ((self.wall_slope * self.wall_source.T) @ gain.flatten(-2))
        return gain / slopes.view(gain.shape)

    def _clamp(self, state: Tensor, wall_response: Tensor) -> Tensor:
        """Make dy v vanish at both walls: a rank-two correction, one for each parity."""
        v, eta = state
        slopes = along_y(self.wall_source, along_y(self.wall_slope, v))
        return torch.stack([torch.addcmul(v, wall_response, slopes, value=-1), eta])
