"""The processes of one training: one alone, or several under `torchrun`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from eddywall.solver.devices import deal_device


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    size: int = 1

    def share[Value](self, value: Value) -> list[Value]:
        """Every process's `value`, in the order of the ranks."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def mean(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.size == 1:
            return tensor
        total = tensor.to(self.device, copy=True)
        distributed.all_reduce(total)
        return total / self.size


def choose_device(name: str = "auto") -> torch.device:
    return deal_device(name, int(os.environ.get("LOCAL_RANK", 0)), "training.device")


@contextmanager
def process_group(device_name: str = "auto") -> Iterator[Processes]:
    """Join the processes that `torchrun` started: by NCCL where each has a GPU of its own, and otherwise by gloo."""
    device = choose_device(device_name)
    if not distributed.is_torchelastic_launched() or os.environ["WORLD_SIZE"] == "1":
        yield Processes(device)
        return
    has_own_gpu = device.type == "cuda" and int(os.environ["LOCAL_WORLD_SIZE"]) <= torch.cuda.device_count()
    distributed.init_process_group("nccl" if has_own_gpu else "gloo")
    try:
        yield Processes(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
