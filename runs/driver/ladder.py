"""Chooses dt from a ladder of fixed values, and changes it seldom: Dedalus refactorises its matrices each time."""

import math
from dataclasses import dataclass, field

from eddywall.solver.stability import LONGEST_STEP

RUNGS_PER_DOUBLING = 8
TOP_RUNG = round(RUNGS_PER_DOUBLING * math.log2(LONGEST_STEP))
PATIENCE = 20  # readings in a row that must allow a higher rung
FAR_BELOW = 12  # rungs under the limit from which dt climbs at once
FIRST_STEP_SHARE = 1 / 256  # of the advective limit; the closure's limit is unknown until it has been called


def highest_rung(limit: float) -> int:
    return math.floor(RUNGS_PER_DOUBLING * math.log2(min(limit, 1.0)))


@dataclass
class Ladder:
    """dt = 2^(rung / 8). `allowed` holds the highest stable rung at each of the latest readings.

    A climb keeps one rung in hand. On les1000 that holds dt at 0.8 of the mean limit with a change every
    200 steps, where without it dt gains 3 % and changes every 80.
    """

    rung: int
    allowed: list[int] = field(default_factory=list)

    @classmethod
    def for_first_step(cls, advective_limit: float) -> Ladder:
        return cls(highest_rung(advective_limit * FIRST_STEP_SHARE))

    @property
    def dt(self) -> float:
        return 2 ** (self.rung / RUNGS_PER_DOUBLING)

    def follow(self, limit: float) -> None:
        """Take in a reading of the longest stable step."""
        highest = highest_rung(limit)
        self.allowed = [*self.allowed, highest][-PATIENCE:]
        if highest < self.rung:
            self.rung = highest
        elif highest >= self.rung + FAR_BELOW:
            self.rung = min(highest - 1, TOP_RUNG)
        elif len(self.allowed) == PATIENCE:
            self.rung = max(self.rung, min(min(self.allowed) - 1, TOP_RUNG))
