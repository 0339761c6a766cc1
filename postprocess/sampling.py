"""Sampling errors from batch means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from eddywall.postprocess.statistics import Averages, pool


@dataclass(frozen=True)
class Estimate:
    """A value and its standard error, which a single batch leaves unknown."""

    value: float
    error: float | None


def jackknife(measure: Callable[[Averages], dict[str, float]], batches: Sequence[Averages]) -> dict[str, Estimate]:
    """Measure the pooled batches, and again without each of the n in turn.

    error^2 = (n - 1) / n sum_b (m_b - mean(m))^2, where m_b is the measurement without batch b.
    """
    values = measure(pool(batches))
    count = len(batches)
    if count == 1:
        return {name: Estimate(float(value), None) for name, value in values.items()}
    replicas = [measure(pool([*batches[:index], *batches[index + 1 :]])) for index in range(count)]
    return {
        name: Estimate(float(value), float(np.sqrt(count - 1) * np.std([replica[name] for replica in replicas])))
        for name, value in values.items()
    }
