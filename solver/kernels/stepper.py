"""A channel's time step from the compiled kernels."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from eddywall.solver.kernels import advection, as_array, columns
from eddywall.solver.kernels.compiler import compiled
from eddywall.solver.kernels.exchange import Exchange
from eddywall.solver.kernels.lanes import aligned, lane_count, workspace
from eddywall.solver.velocity_vorticity import TimeStep

if TYPE_CHECKING:
    from eddywall.solver.channel import Channel


class Stepper:
    """`Channel.step` and `Channel.velocity` for one flow on the CPU, without gradients. It serves one thread."""

    def __init__(self, channel: Channel) -> None:
        grid = channel.grid
        nx, self.ny, nz = grid.modes
        self.precision, self.plane = grid.dtype, (nz, grid.column_kx.shape[-1])
        self.tables = columns.tables(channel)
        self.modes, self.dtype = self.tables.modes.shape[1], np.result_type(self.tables.modes, 1j)
        self.exchange = Exchange(grid, self.dtype)
        self.history = workspace((-(-self.modes // lane_count(self.dtype)), self.ny - 2, 2), self.dtype)
        self.column_work = columns.scratch(self.ny, self.dtype)
        self.plane_work = advection.prepare(nz, nx, self.dtype)

    def velocity(self, state: Tensor) -> Tensor:
        velocity = aligned((3, self.ny, *self.plane), self.dtype)
        rows = np.arange(3 * self.ny).reshape(3, self.ny) * self.modes
        self._synthesise(self._flat(state, 2, self.ny - 2), velocity.ravel(), rows)
        return torch.from_numpy(velocity)

    def step(self, state: Tensor, time_step: TimeStep, force: Tensor | None) -> Tensor:
        exchange, size = self.exchange, self.ny - 2
        source, result = self._flat(state, 2, size), aligned((2, size, self.modes), self.dtype)
        held = np.empty((0, 0, self.modes), self.dtype) if force is None else self._flat(force, 3, self.ny)
        cross_product = compiled(advection.cross_product, self.dtype)
        finish_stage = compiled(columns.finish_stage, self.dtype)
        shared = (self.history, held, exchange.fields, exchange.rows, self.tables, self.column_work)

        self._synthesise(source, exchange.fields, exchange.rows)
        for solve in time_step:
            assert solve.wall_response is not None
            exchange.to_planes()
            cross_product(exchange.fields, exchange.pieces, exchange.kx_edges, *self.plane_work)
            exchange.to_columns()
            tables = self._flat(solve.gain, size), self._flat(solve.wall_response, size), as_array(solve.drive_response)
            finish_stage(source, result, solve.stage, tables, solve is time_step[-1], *shared)
            source = result
        return torch.from_numpy(result.reshape(state.shape))

    def _synthesise(self, state: np.ndarray, fields: np.ndarray, rows: np.ndarray) -> None:
        compiled(columns.synthesise, self.dtype)(state, fields, rows, self.tables, self.column_work)

    def _flat(self, field: Tensor, *leading: int) -> np.ndarray:
        """[*leading, kz, kx] as [*leading, mode]. Kernels check no bounds, so a field of another grid stops here."""
        if field.shape != (*leading, *self.plane) or field.dtype.to_real() != self.precision:
            raise ValueError(
                f"expected shape {(*leading, *self.plane)} in {self.precision}, not {(*field.shape,)} in {field.dtype}"
            )
        return as_array(field).reshape(*leading, self.modes)
