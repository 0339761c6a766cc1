"""A time step from the compiled kernels."""

import numpy as np
import torch
from torch import Tensor

from eddywall.solver.kernels import advection, as_array, columns
from eddywall.solver.kernels.compiler import compiled
from eddywall.solver.kernels.exchange import Exchange
from eddywall.solver.kernels.lanes import aligned, lane_count, workspace
from eddywall.solver.velocity_vorticity import ImplicitSolve, Planes, TimeStep, VelocityVorticity


class Stepper:
    """`step` and `velocity` on the CPU, for the flow at `index` in the batch of `equations`. It serves one thread."""

    def __init__(self, equations: VelocityVorticity, planes: Planes, index: tuple[int, ...]) -> None:
        grid = equations.grid
        nx, self.ny, nz = grid.modes
        self.equations, self.planes, self.points, self.index = equations, planes, Planes(grid.axis.basis), index
        self.precision, self.plane = grid.dtype, (nz, grid.column_kx.shape[-1])
        self.tables, self.point_tables = (columns.tables(equations, each, index) for each in (planes, self.points))
        self.modes, self.dtype = self.tables.modes.shape[1], np.result_type(self.tables.modes, 1j)
        self.point_rows = np.arange(3 * self.ny).reshape(3, self.ny) * self.modes
        heights, self.size = planes.basis.synthesis.shape[1:]
        self.exchange = exchange = Exchange(grid, heights, self.dtype)
        self.is_advected = np.pad(np.ones(heights - 2 * planes.passive, dtype=bool), planes.passive)
        self.advected = exchange.pieces[self.is_advected[exchange.y_block]]
        self.passive_means = exchange.rows[:3, ~self.is_advected & grid.holds_mean]
        self.history = workspace((-(-self.modes // lane_count(self.dtype)), self.size, 2), self.dtype)
        self.column_work = columns.scratch(max(heights, self.ny), self.dtype)
        self.plane_work = advection.prepare(nz, nx, self.dtype)

    def velocity(self, state: Tensor) -> Tensor:
        velocity = aligned((3, self.ny, *self.plane), self.dtype)
        self._synthesise(self.flat(state, 2, self.size), velocity.ravel(), self.point_rows, self.point_tables)
        return torch.from_numpy(velocity)

    def step(self, state: Tensor, time_step: TimeStep, force: Tensor | None, tape: list[np.ndarray] | None) -> Tensor:
        """`force` is at the heights of `planes`. A `tape` receives the fields that each stage multiplies."""
        exchange, size = self.exchange, self.size
        source, result = self.flat(state, 2, size), aligned((2, size, self.modes), self.dtype)
        cross_product = compiled(advection.cross_product, self.dtype)
        finish_stage = compiled(columns.finish_stage, self.dtype)
        held = np.empty((0, 0, self.modes), self.dtype) if force is None else self.flat(force, 3, len(self.is_advected))
        shared = (self.history, held, exchange.fields, exchange.rows, self.tables, self.column_work)

        self._synthesise(source, exchange.fields, exchange.rows, self.tables)
        for number, solve in enumerate(time_step, 1):
            if tape is not None:
                tape.append(exchange.fields.copy())
            exchange.to_planes()
            cross_product(exchange.fields, self.advected, exchange.kx_edges, *self.plane_work)
            exchange.to_columns()
            exchange.fields.imag[self.passive_means] = 0  # elsewhere the transforms drop this part
            finish_stage(source, result, solve.stage, self.solve_tables(solve), number == len(time_step), *shared)
            source = result
        return torch.from_numpy(result.reshape(state.shape))

    def solve_tables(self, solve: ImplicitSolve) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        gain = self.flat(solve.gain, self.size)
        # Without wall conditions the response multiplies zeros, so any table will do.
        response = gain if solve.wall_response is None else self.flat(solve.wall_response, self.size)
        return gain, response, as_array(solve.drive_response)

    def flat(self, field: Tensor, *leading: int) -> np.ndarray:
        """[*leading, kz, kx] as [*leading, mode]. Kernels check no bounds, so a field of another grid stops here."""
        if field.shape != (*leading, *self.plane) or field.dtype.to_real() != self.precision:
            raise ValueError(
                f"expected shape {(*leading, *self.plane)} in {self.precision}, not {(*field.shape,)} in {field.dtype}"
            )
        return as_array(field).reshape(*leading, self.modes)

    def _synthesise(self, state: np.ndarray, fields: np.ndarray, rows: np.ndarray, tables: columns.Tables) -> None:
        compiled(columns.synthesise, self.dtype)(state, fields, rows, tables, self.column_work)
