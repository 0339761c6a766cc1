"""The MPI exchange between the two layouts of a field's Fourier coefficients [..., y, kz, kx].

As *columns* a rank holds every y and its block of kx. As *planes* it holds its block of y and every kx.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from eddywall.solver.ranks import Ranks

Y_AXIS, KX_AXIS = -3, -1

type Slots = dict[int, Tensor]  # views of one buffer, by rank


class Transpose:
    """Moves fields between columns and planes. The blocks need not be of equal length."""

    def __init__(self, ranks: Ranks, y_blocks: list[slice], kx_blocks: list[slice]) -> None:
        self.ranks = ranks
        self.lengths = {
            Y_AXIS: [block.stop - block.start for block in y_blocks],
            KX_AXIS: [block.stop - block.start for block in kx_blocks],
        }

    def to_planes(self, columns: Tensor) -> Tensor:
        if self.ranks.comm is None:
            return columns
        parts = columns.split(self.lengths[Y_AXIS], Y_AXIS)
        own = parts[self.ranks.rank]
        send, outgoing = self._buffer(columns, [part.shape for part in parts])
        receive, incoming = self._buffer(columns, [(*own.shape[:-1], width) for width in self.lengths[KX_AXIS]])
        for rank in outgoing:
            outgoing[rank].copy_(parts[rank])
        self._exchange(send, outgoing, receive, incoming)
        return torch.cat([incoming.get(rank, own) for rank in range(self.ranks.size)], KX_AXIS)

    def to_columns(self, *planes: Tensor) -> Tensor:
        """The field may come as consecutive runs of planes. With y first in memory, it arrives in place."""
        if self.ranks.comm is None:
            return planes[0] if len(planes) == 1 else torch.cat(planes, Y_AXIS)
        heights, widths, own = self.lengths[Y_AXIS], self.lengths[KX_AXIS], self.ranks.rank
        runs = [run.movedim(Y_AXIS, 0).split(widths, KX_AXIS) for run in planes]
        inner = runs[0][0].shape[1:-1]
        columns = planes[0].new_empty(sum(heights), *inner, widths[own])
        incoming = dict(enumerate(columns.split(heights)))
        send, outgoing = self._buffer(columns, [(heights[own], *inner, width) for width in widths])
        for rank, slot in {**outgoing, own: incoming.pop(own)}.items():
            torch.cat([run[rank] for run in runs], out=slot)
        self._exchange(send, outgoing, columns, incoming)
        return columns.movedim(0, Y_AXIS)

    def _buffer(self, like: Tensor, shapes: Sequence[Sequence[int]]) -> tuple[Tensor, Slots]:
        """Memory with a slot for every other rank. A rank's own part never travels."""
        others = {rank: shape for rank, shape in enumerate(shapes) if rank != self.ranks.rank}
        sizes = [math.prod(shape) for shape in others.values()]
        buffer = like.new_empty(sum(sizes))
        return buffer, {rank: slot.view(others[rank]) for rank, slot in zip(others, buffer.split(sizes), strict=True)}

    def _exchange(self, send: Tensor, outgoing: Slots, receive: Tensor, incoming: Slots) -> None:
        def message(buffer: Tensor, slots: Slots) -> list:
            views = [slots.get(rank, buffer.new_empty(0)) for rank in range(self.ranks.size)]
            return [buffer, ([view.numel() for view in views], [view.storage_offset() for view in views])]

        assert self.ranks.comm is not None
        if send.is_cuda and not self.ranks.takes_device_buffers:
            staged = receive.cpu()
            self._exchange(send.cpu(), outgoing, staged, incoming)
            receive.copy_(staged)
            return
        if send.is_cuda:
            torch.cuda.current_stream().synchronize()  # MPI knows nothing of torch's stream
        self.ranks.comm.Alltoallv(message(send, outgoing), message(receive, incoming))
