"""A channel's time step from the compiled kernels, with its buffers and its MPI exchange."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid
from eddywall.solver.kernels import advection, as_array, columns, fft, planes
from eddywall.solver.kernels.compiler import compiled
from eddywall.solver.kernels.lanes import lane_count, workspace
from eddywall.solver.transpose import KX_AXIS, Y_AXIS
from eddywall.solver.wall_normal import WallNormalBasis

if TYPE_CHECKING:
    from eddywall.solver.channel import TimeStep


class Exchange:
    """One buffer for six fields, as columns and as planes, laid out so that no message needs packing.

    A block [component, y, kz, kx] is what one rank's columns share with one rank's planes. The block that a rank shares
    with itself serves both layouts and never moves.
    """

    def __init__(self, grid: Grid, dtype: np.dtype) -> None:
        self.comm, rank, lanes = grid.ranks.comm, grid.ranks.rank, lane_count(dtype)
        heights, widths = (np.array(grid.transpose.lengths[axis]) for axis in (Y_AXIS, KX_AXIS))
        # An odd number of vectors between planes spreads a column over all the sets of the cache.
        strides = (-(-widths * grid.modes[2] // lanes) | 1) * lanes
        travels = np.arange(len(heights)) != rank
        sizes = np.stack([heights * strides[rank], heights[rank] * strides * travels])
        self.sizes, self.offsets = sizes * travels, 6 * (sizes.cumsum(1) - sizes)
        self.fields = workspace((6 * sizes.sum() // lanes,), dtype).ravel()
        self.sides = np.split(self.fields, [6 * sizes[0].sum()])
        starts = self.offsets[0], np.where(travels, len(self.sides[0]) + self.offsets[1], self.offsets[0])
        self.rows = np.hstack(
            [
                start + np.arange(6 * height).reshape(6, height) * strides[rank]
                for start, height in zip(starts[0], heights, strict=True)
            ]
        )
        self.pieces = (starts[1] + np.arange(6 * heights[rank]).reshape(6, -1).T[..., None] * strides).copy()
        self.edges = np.cumsum([0, *widths])

    def to_planes(self) -> None:
        self._send(6, source=0, target=1)

    def to_columns(self) -> None:
        """Return the first three components."""
        self._send(3, source=1, target=0)

    def _send(self, components: int, *, source: int, target: int) -> None:
        if self.comm is not None:
            self.comm.Alltoallv(
                *([self.sides[side], (components * self.sizes[side], self.offsets[side])] for side in (source, target))
            )


class Stepper:
    """`Channel.step` and `Channel.velocity` for one flow on the CPU, without gradients."""

    def __init__(self, grid: Grid, flow: Flow, basis: WallNormalBasis) -> None:
        nx, ny, nz = grid.modes
        self.tables = columns.tables(grid, flow, basis)
        self.dtype = dtype = np.result_type(self.tables.modes, 1j)
        self.modes, lanes = self.tables.modes.shape[1], lane_count(dtype)
        self.ny, self.precision, self.plane = ny, grid.dtype, (nz, grid.column_kx.shape[-1])
        self.exchange = Exchange(grid, dtype)
        self.history = workspace((-(-self.modes // lanes), ny - 2, 2), dtype)
        self.work = workspace((6, 2, ny + columns.PANEL), dtype)

        points = _dealiased(nz, lanes), _dealiased(nx, lanes)
        plan = planes.plan((nz, nx), points, dtype)
        joined = np.empty((6, nz * nx // 2), dtype)
        self.plane_work = (
            joined,
            plan,
            *planes.scratch(plan, pairs=3, lines=6),
            planes.scratch(plan, pairs=2, lines=0)[0],
        )

    def velocity(self, state: Tensor) -> Tensor:
        ny = self.ny
        velocity = torch.empty(3, ny, *state.shape[2:], dtype=state.dtype)
        self._synthesise(state, velocity.numpy().ravel(), np.arange(3 * ny).reshape(3, ny) * self.modes)
        return velocity

    def step(self, state: Tensor, time_step: "TimeStep", force: Tensor | None) -> Tensor:
        exchange, result = self.exchange, torch.empty(state.shape, dtype=state.dtype)
        held = np.empty((0, 0, self.modes), self.dtype) if force is None else self._flat(force, 3, self.ny)
        source, target = (self._flat(field, 2, self.ny - 2) for field in (state, result))
        self._synthesise(state, exchange.fields, exchange.rows)
        for solve in time_step:
            exchange.to_planes()
            compiled(advection.cross_product, self.dtype)(
                exchange.fields, exchange.pieces, exchange.edges, *self.plane_work
            )
            exchange.to_columns()
            compiled(columns.finish_stage, self.dtype)(
                source,
                target,
                self.history,
                held,
                solve.stage,
                (
                    *(self._flat(table, self.ny - 2) for table in (solve.gain, solve.wall_response)),
                    as_array(solve.drive_response),
                ),
                solve is time_step[-1],
                exchange.fields,
                exchange.rows,
                self.tables,
                self.work,
            )
            source = target
        return result

    def _synthesise(self, state: Tensor, fields: np.ndarray, rows: np.ndarray) -> None:
        compiled(columns.synthesise, self.dtype)(
            self._flat(state, 2, self.ny - 2), fields, rows, self.tables, self.work
        )

    def _flat(self, field: Tensor, *leading: int) -> np.ndarray:
        """[*leading, kz, kx] as [*leading, mode]. Kernels check no bounds, so a field of another grid stops here."""
        if field.shape != (*leading, *self.plane) or field.dtype.to_real() != self.precision:
            raise ValueError(
                f"expected shape {(*leading, *self.plane)} in {self.precision}, not {(*field.shape,)} in {field.dtype}"
            )
        return as_array(field.flatten(-2))


def _dealiased(modes: int, lanes: int) -> int:
    """Products of wavenumbers up to K = modes / 2 - 1 do not alias on 3 K + 1 points."""
    return fft.fast_length(max(modes, 3 * modes // 2 - 2), lanes)
