"""The buffer that both halves of a stage work in, and its MPI exchange between columns and planes."""

import numpy as np

from eddywall.solver.grid import Grid
from eddywall.solver.kernels.lanes import lane_count, workspace
from eddywall.solver.transpose import KX_AXIS

COLUMNS, PLANES = 0, 1


class Exchange:
    """Six fields, as columns and as planes, laid out so that no message needs packing.

    A block [component, y, kz, kx] is what one rank's columns share with one rank's planes. The block that a rank shares
    with itself serves both layouts and never moves. In the flat `fields`, this rank's modes at any height start at
    `rows[component, y]`, and rank r's modes at this rank's heights at `pieces[y, component, r]`.
    """

    def __init__(self, grid: Grid, ny: int, dtype: np.dtype) -> None:
        self.comm, rank, lanes = grid.ranks.comm, grid.ranks.rank, lane_count(dtype)
        blocks, widths = grid.ranks.split(ny), np.array(grid.transpose.lengths[KX_AXIS])
        heights = np.array([block.stop - block.start for block in blocks])
        self.y_block = blocks[rank]
        # An odd number of vectors between planes spreads a column over all the sets of the cache.
        strides = (-(-widths * grid.modes[2] // lanes) | 1) * lanes
        travels = np.arange(len(heights)) != rank
        sizes = np.stack([heights * strides[rank], heights[rank] * strides * travels])
        self.counts, self.offsets = sizes * travels, 6 * (sizes.cumsum(1) - sizes)
        self.fields = workspace((6 * sizes.sum() // lanes,), dtype).ravel()
        self.sides = np.split(self.fields, [6 * sizes[COLUMNS].sum()])

        numbers = [np.arange(6 * height).reshape(6, height) for height in heights]
        self.rows = np.hstack([plane * strides[rank] for plane in numbers]) + self.offsets[COLUMNS].repeat(heights)
        starts = np.where(travels, len(self.sides[COLUMNS]) + self.offsets[PLANES], self.offsets[COLUMNS])
        self.pieces = np.ascontiguousarray(starts + numbers[rank].T[..., None] * strides)
        self.kx_edges = np.cumsum([0, *widths])

    def to_planes(self) -> None:
        self._send(6, COLUMNS, PLANES)

    def to_columns(self) -> None:
        """Return the first three components."""
        self._send(3, PLANES, COLUMNS)

    def _send(self, components: int, *route: int) -> None:
        if self.comm is not None:
            ends = [[self.sides[side], (components * self.counts[side], self.offsets[side])] for side in route]
            self.comm.Alltoallv(*ends)
