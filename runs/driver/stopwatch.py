"""The cost of a run, without its start-up."""

import time
from dataclasses import dataclass

import torch

from eddywall.runs.driver.clock import Clock

WARM_UP_STEPS = 3  # these compile kernels, plan transforms and record graphs


@dataclass(frozen=True)
class Timing:
    seconds_per_step: float | None = None
    seconds_per_time_unit: float | None = None


class Stopwatch:
    """Times the steps of this launch that follow the warm-up."""

    def __init__(self, clock: Clock, device: torch.device) -> None:
        self.clock, self.device, self.first_step = clock, device, clock.steps
        self.start: tuple[float, int, float] | None = None

    def note_step(self) -> None:
        """Call between steps."""
        if 0 < self.clock.steps - self.first_step <= WARM_UP_STEPS:
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
            self.start = (time.perf_counter(), self.clock.steps, self.clock.time)

    def timing(self) -> Timing | None:
        """Nothing until a step has been timed."""
        if self.start is None or self.start[1] == self.clock.steps:
            return None
        started, steps, simulated = self.start
        seconds = time.perf_counter() - started
        return Timing(seconds / (self.clock.steps - steps), seconds / (self.clock.time - simulated))
