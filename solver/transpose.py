"""The MPI exchange between the two layouts of a field's Fourier coefficients [..., y, kz, kx].

As *columns* a rank holds every y and its block of kx. As *planes* it holds its block of y and every kx.
"""

import math

import torch
from torch import Tensor

from eddywall.solver.ranks import Ranks

Y_AXIS, KX_AXIS = -3, -1


class Transpose:
    """Moves fields between columns and planes. The blocks need not be of equal length."""

    def __init__(self, ranks: Ranks, y_blocks: list[slice], kx_blocks: list[slice]) -> None:
        self.ranks = ranks
        self.lengths = {
            Y_AXIS: [block.stop - block.start for block in y_blocks],
            KX_AXIS: [block.stop - block.start for block in kx_blocks],
        }

    def to_planes(self, columns: Tensor) -> Tensor:
        return self._exchange(columns, scatter=Y_AXIS, gather=KX_AXIS)

    def to_columns(self, planes: Tensor) -> Tensor:
        return self._exchange(planes, scatter=KX_AXIS, gather=Y_AXIS)

    def _exchange(self, field: Tensor, *, scatter: int, gather: int) -> Tensor:
        comm, rank = self.ranks.comm, self.ranks.rank
        if comm is None:
            return field
        parts = list(field.split(self.lengths[scatter], scatter))
        own = parts[rank]  # never travels
        shapes = [[*own.shape[:gather], length, *own.shape[gather:][1:]] for length in self.lengths[gather]]
        parts[rank], shapes[rank] = field.new_empty(0), [0]
        send_counts, receive_counts = [part.numel() for part in parts], [math.prod(shape) for shape in shapes]

        send = field.new_empty(sum(send_counts))
        for slot, part in zip(send.split(send_counts), parts, strict=True):
            slot.view(part.shape).copy_(part)
        if field.is_cuda and self.ranks.takes_device_buffers:
            torch.cuda.current_stream().synchronize()  # MPI knows nothing of torch's stream
        else:
            send = send.cpu()
        receive = send.new_empty(sum(receive_counts))
        comm.Alltoallv([send, send_counts], [receive, receive_counts])

        slots = receive.to(field.device).split(receive_counts)
        parts = [slot.view(shape) for slot, shape in zip(slots, shapes, strict=True)]
        parts[rank] = own
        return torch.cat(parts, gather)
