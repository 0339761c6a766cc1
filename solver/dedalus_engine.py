"""The Dedalus back end. Its equations are in `dedalus_backend.equations`."""

import math

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from eddywall.solver.dedalus_backend.columns import Columns
from eddywall.solver.dedalus_backend.domain import Domain
from eddywall.solver.dedalus_backend.equations import channel_equations
from eddywall.solver.dedalus_backend.layout import Modes, check_ranks, kx_blocks
from eddywall.solver.dedalus_backend.library import d3, matsolvers
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid
from eddywall.solver.ranks import Ranks


class _BandedLU(matsolvers.SuperluNaturalFactorizedTranspose):  # type: ignore[name-defined]
    """The matrices are narrow bands with a thin border: reordering and supernodes would only add work."""

    relax = panel_size = 1


class DedalusEngine:
    """An `Engine` in float64. Dedalus runs on the CPU; `device` holds the `grid`, and so the closure."""

    fits_cuda_graph = False

    def __init__(
        self,
        modes: Modes,
        box: ArrayLike,
        flow: Flow,
        *,
        ranks: Ranks | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        ranks = ranks or Ranks()
        check_ranks(modes, ranks.size)
        self.grid = Grid(modes, box, ranks=ranks, device=device, kx_blocks=kx_blocks(modes, ranks.size))
        self.flow = flow
        domain = Domain(self.grid)
        self.columns = Columns(domain, self.grid)
        self.equations = channel_equations(domain, flow)
        # One matrix for each kx, rather than each (kx, kz), saves most of Dedalus's time in Python.
        self.solver = self.equations.problem.build_solver(
            d3.RKSMR, matrix_coupling=(False, True, True), matsolver=_BandedLU, enforce_real_cadence=None
        )
        self._dt = math.nan

    def velocity(self) -> Tensor:
        components = [self.columns.read(component.evaluate()) for component in self.equations.velocity]
        return torch.stack(components).contiguous().to(self.grid.device)

    def set_velocity(self, velocity: Tensor) -> None:
        grid, unknowns = self.grid, self.equations.problem.local_namespace
        u, v, w = velocity.detach().to(grid.device, torch.complex128)
        for multiplier in self.equations.multipliers:
            multiplier["c"] = 0
        self.columns.write(unknowns["v"], v.cpu())
        self.columns.write(unknowns["eta"], (1j * (grid.kz * u - grid.column_kx * w)).cpu())
        for name, component in (("U", u), ("W", w)):
            unknowns[name].preset_layout(self.columns.layout)
            if grid.holds_mean:
                unknowns[name].data[0, 0] = component[:, 0, 0].real.cpu().numpy()

    def set_dt(self, dt: float) -> None:
        self._dt = dt

    def advance(self, force: Tensor | None) -> None:
        if force is None:
            for field in self.equations.force:
                field["c"] = 0
        else:
            for field, component in zip(self.equations.force, force.detach().cpu(), strict=True):
                self.columns.write(field, component)
        self.solver.step(self._dt)
