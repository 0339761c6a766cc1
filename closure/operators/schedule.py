"""What each step of a training does. All of it follows from the seed and the step's number."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import Field

from eddywall.closure.checked import Checked, Count, Natural, NonNegative, Positive

FIRST_RATE, LAST_RATE = 1 / 25, 1e-4  # as shares of the peak


class Schedule(Checked):
    steps: Count = 2000
    batch_size: Count = 16  # over all processes
    learning_rate: Positive = 3e-3  # at the peak
    reference_batch: Count | None = None  # the linear rule: the rate is multiplied by batch_size / reference_batch
    warm_up: float = Field(default=0.1, ge=0, lt=1, strict=True)  # share of the steps
    weight_decay: NonNegative = 0.0
    clip_norm: NonNegative = 1.0  # 0 turns either off
    clip_value: NonNegative = 0.0
    validate_every: Count = 200
    parallel: Literal["ddp", "fsdp"] = "ddp"  # with several processes
    seed: Natural = 0

    def rate(self, step: int) -> float:
        """One cycle: up to the peak and down again, along cosines."""
        peak = self.learning_rate * self.batch_size / (self.reference_batch or self.batch_size)
        rising = self.warm_up * self.steps
        if step < rising:
            floor, distance = FIRST_RATE, 1 - step / rising
        else:
            floor, distance = LAST_RATE, (step - rising) / (self.steps - rising)
        return peak * (floor + (1 - floor) * (1 + math.cos(math.pi * distance)) / 2)

    def batch(self, step: int, samples: int) -> list[int]:
        """The next indices from a series of shuffles of all the samples."""
        places = range(step * self.batch_size, (step + 1) * self.batch_size)
        return [_shuffle(self.seed, place // samples, samples)[place % samples] for place in places]

    def noise_seed(self, step: int) -> int:
        return int(np.random.SeedSequence([self.seed, step]).generate_state(1)[0])


@lru_cache(maxsize=2)
def _shuffle(seed: int, epoch: int, samples: int) -> list[int]:
    return np.random.default_rng([seed, epoch, samples]).permutation(samples).tolist()
