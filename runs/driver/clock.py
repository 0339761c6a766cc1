"""Simulated time."""

from dataclasses import dataclass

ROUND_OFF = 1e-6  # times closer than this share of a step are the same


@dataclass
class Clock:
    """Counts the steps since dt last changed, so that round-off does not pile up in `time`."""

    steps: int = 0
    dt: float = 0.0
    changed_at: float = 0.0
    steps_since_change: int = 0

    @property
    def time(self) -> float:
        return self.changed_at + self.steps_since_change * self.dt

    def has_passed(self, moment: float) -> bool:
        return self.time > moment + ROUND_OFF * self.dt

    def multiples_reached(self, interval: float) -> float:
        return (self.time + ROUND_OFF * self.dt) // interval

    def tick(self, dt: float, end: float) -> float:
        """Advance by `dt`, or by less to land exactly on `end`. Returns the step taken."""
        remaining = end - self.time
        self.steps += 1
        if remaining <= dt * (1 + ROUND_OFF):
            self.dt = dt if remaining >= dt * (1 - ROUND_OFF) else remaining
            self.changed_at, self.steps_since_change = end, 0
            return self.dt
        if dt != self.dt:
            self.dt, self.changed_at, self.steps_since_change = dt, self.time, 0
        self.steps_since_change += 1
        return dt
