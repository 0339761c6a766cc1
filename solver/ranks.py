"""The MPI ranks that share a flow, with reductions on tensors."""

import ctypes
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


class Ranks:
    """A communicator, or a single process that needs no MPI. Only a single process is differentiable."""

    def __init__(self, comm: Intracomm | None = None) -> None:
        self.comm = comm if comm is not None and comm.size > 1 else None
        self.rank = self.comm.rank if self.comm else 0
        self.size = self.comm.size if self.comm else 1

    @cached_property
    def takes_device_buffers(self) -> bool:
        """Whether MPI can read and write a GPU's memory. Open MPI and MPICH both answer this query."""
        from mpi4py import MPI

        query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
        return query is not None and query() == 1

    def split(self, count: int) -> list[slice]:
        """One block of range(count) for each rank, their lengths differing by at most one."""
        edges = [-(-count * rank // self.size) for rank in range(self.size + 1)]
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def share[Value](self, value: Value) -> list[Value]:
        """Every rank's Python `value`, on every rank."""
        return self.comm.allgather(value) if self.comm else [value]

    def gather(self, local: Tensor) -> Tensor:
        """Every rank's copy of a small tensor, stacked on every rank."""
        if self.comm is None:
            return local[None]
        everyone = torch.empty(self.size, *local.shape, dtype=local.dtype)
        self.comm.Allgather(local.cpu().contiguous().numpy(), everyone.numpy())
        return everyone.to(local.device)

    def sum(self, local: Tensor) -> Tensor:
        """The elementwise sum over ranks."""
        if self.comm is None:
            return local
        total = torch.empty(local.shape, dtype=local.dtype)
        self.comm.Allreduce(local.cpu().contiguous().numpy(), total.numpy())
        return total.to(local.device)

    def max(self, local: Tensor) -> Tensor:
        """The elementwise maximum over ranks. Unlike MPI's own, it keeps a NaN."""
        return self.gather(local).amax(0)
