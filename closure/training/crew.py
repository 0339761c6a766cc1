"""Shares a training's batches among processes, and among each one's threads or GPU streams."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch.utils._pytree import tree_map_only

from eddywall.closure.operators.processes import Processes
from eddywall.closure.training.batch import Batch
from eddywall.closure.training.trajectories import TrajectoryBatch

type Worker = Batch | TrajectoryBatch


class Crew:
    """Each batch is advanced by one process, and all get its results, so their number changes no weight."""

    def __init__(self, processes: Processes, batches: Sequence[Worker]) -> None:
        self.processes, self.batches, self.owners = processes, batches, {}
        loads = [0] * processes.size
        for batch in sorted(batches, key=lambda batch: -batch.rollout.state.numel()):
            owner = self.owners[batch] = loads.index(min(loads))
            loads[owner] += batch.rollout.state.numel()

    def map[Kind: Worker, Result](self, work: Callable[[Kind], Result], batches: Sequence[Kind]) -> list[Result]:
        """The batches work side by side: each on its own stream of a GPU, or on the threads of a CPU."""
        device, own = self.processes.device, self._own(batches)
        if device.type == "cpu":
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
                return self._exchange(batches, list(threads.map(work, own)))
        torch.cuda.synchronize(device)
        results = []
        for batch in own:
            with batch.rollout.stream:
                results.append(work(batch))
        torch.cuda.synchronize(device)
        return self._exchange(batches, results)

    def collect[Kind: Worker, Result](self, ask: Callable[[Kind], Result], batches: Sequence[Kind]) -> list[Result]:
        """As `map`, for what costs little."""
        return self._exchange(batches, [ask(batch) for batch in self._own(batches)])

    def synchronise(self) -> None:
        """Bring every process's copy of every batch up to date."""
        for batch, tensors in zip(self.batches, self.collect(lambda each: each.tensors(), self.batches), strict=True):
            for name, tensor in batch.tensors().items():
                tensor.copy_(tensors[name])

    def _own[Kind: Worker](self, batches: Sequence[Kind]) -> list[Kind]:
        return [batch for batch in batches if self.owners[batch] == self.processes.rank]

    def _exchange[Result](self, batches: Sequence[Worker], results: list[Result]) -> list[Result]:
        if self.processes.size == 1:
            return results
        shared = self.processes.share(tree_map_only(torch.Tensor, torch.Tensor.cpu, results))
        by_rank = [
            iter(tree_map_only(torch.Tensor, lambda each: each.to(self.processes.device), each)) for each in shared
        ]
        return [next(by_rank[self.owners[batch]]) for batch in batches]
