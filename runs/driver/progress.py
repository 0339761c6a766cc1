"""What the first rank shows of a run: a live bar on a terminal, and plain lines anywhere else."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from eddywall.runs.driver.monitor import HistoryRow
from eddywall.runs.driver.stopwatch import Timing

BAR_WIDTH = 20
# Lines come every few seconds at first, and ever more seldom, so that a long job's log stays short.
LINE_SECONDS, LINE_SHARE_OF_ELAPSED = (5.0, 300.0), 0.05


class Display:
    def __init__(self, *, silent: bool) -> None:
        self.console = Console(quiet=silent, markup=False, emoji=False, highlight=False)
        self.bar = Progress(
            BarColumn(BAR_WIDTH), TaskProgressColumn(), TextColumn("{task.description}"), console=self.console
        )
        self.started = self.last_line = time.monotonic()
        self.warned: set[str] = set()

    def say(self, text: str) -> None:
        self.console.print(text, soft_wrap=True)

    def warn(self, warnings: list[str]) -> None:
        """Each warning is shown once."""
        for warning in warnings:
            if warning not in self.warned:
                self.warned.add(warning)
                self.say(f"Warning: {warning}.")

    @contextmanager
    def following(self, end: float) -> Iterator[None]:
        self.task = self.bar.add_task("", total=end)
        self.bar.disable = self.console.quiet or not self.console.is_interactive
        if not self.bar.disable:
            self.bar.start()
        try:
            yield
        finally:
            if not self.bar.disable:
                self.bar.stop()
            self.bar.remove_task(self.task)

    def show(self, row: HistoryRow, *, end: float, viscosity: float, timing: Timing | None) -> None:
        now, (shortest, longest) = time.monotonic(), LINE_SECONDS
        pause = min(max(LINE_SHARE_OF_ELAPSED * (now - self.started), shortest), longest)
        if not self.bar.disable:
            self.bar.update(self.task, completed=row.time, description=_status(row, end, viscosity, timing))
        elif now - self.last_line >= pause or row.time >= end:
            self.last_line, share = now, row.time / end
            bar = "#" * int(BAR_WIDTH * share)
            self.say(f"[{bar:.<{BAR_WIDTH}}] {int(100 * share):3d}%  {_status(row, end, viscosity, timing)}")


def _status(row: HistoryRow, end: float, viscosity: float, timing: Timing | None) -> str:
    re_tau = math.sqrt(abs(row.wall_shear_stress)) / viscosity
    text = f"t {row.time:<7.5g} Re_tau {re_tau:<5.0f} CFL {row.cfl:4.2f}  dt {row.dt:<7.3g}"
    if timing is None or timing.seconds_per_time_unit is None:
        return text
    return f"{text} {timedelta(seconds=round(timing.seconds_per_time_unit * (end - row.time)))} left"
