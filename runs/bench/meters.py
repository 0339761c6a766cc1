"""Measures time and memory within one process."""

import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

SECONDS_PER_TIMING = 1.0


def seconds(
    work: Callable[[], object], *, warm_up: int = 2, least: int = 3, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The median of at least `least` calls, and of as many as fit in a second, once `warm_up` calls are past."""
    for _ in range(warm_up):
        work()
    times: list[float] = []
    while len(times) < least or sum(times) < SECONDS_PER_TIMING:
        _wait_for_device()
        start = clock()
        work()
        _wait_for_device()
        times.append(clock() - start)
    return statistics.median(times)


def _wait_for_device() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


class MemoryMeter:
    """The peak memory of a device, beyond what was in use when the meter was made."""

    def __init__(self, device: str) -> None:
        self.is_cuda = device == "cuda"
        self.start = torch.cuda.memory_allocated() if self.is_cuda else _resident("VmRSS")

    def reading(self) -> dict[str, float]:
        """Empty on a system that does not tell."""
        peak = torch.cuda.max_memory_allocated() if self.is_cuda else _resident("VmHWM")
        return {} if peak is None or self.start is None else {"peak_bytes": peak - self.start}


def _resident(name: str) -> int | None:
    status = Path("/proc/self/status")
    match = re.search(rf"{name}:\s*(\d+) kB", status.read_text()) if status.is_file() else None
    return 1024 * int(match[1]) if match else None
