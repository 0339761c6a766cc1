"""Snapshots: the velocity at equally spaced times, each a saved field."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from eddywall.runs.driver.fields import SNAPSHOT_FORMAT, SavedField, write_field
from eddywall.runs.driver.folder import SNAPSHOT_FOLDER
from eddywall.runs.launch import together
from eddywall.runs.schema import Case
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid
from eddywall.solver.ranks import Ranks
from eddywall.solver.truncation import truncate

SAME_TIME = 1e-13  # relative


@dataclass(frozen=True)
class Schedule:
    """Snapshot n falls at `time.average_from` + n `output.snapshot_every`."""

    case: Case

    def latest(self, time: float) -> int:
        """The number of the last snapshot that falls by `time`, or -1."""
        interval = self.case.output.snapshot_every
        if interval is None:
            return -1
        return max(-1, math.floor((time * (1 + SAME_TIME) - self.case.average_from) / interval))

    def is_due(self, time: float) -> bool:
        number = self.latest(time)
        return number >= 0 and math.isclose(time, self._time(number), rel_tol=SAME_TIME)

    def next_landing(self, time: float) -> float:
        """The next snapshot's time, or the end of the run if that comes first."""
        moment, end = self._time(self.latest(time) + 1), self.case.time.end
        return moment if moment < end * (1 - SAME_TIME) else end

    def _time(self, number: int) -> float:
        interval = self.case.output.snapshot_every
        return math.inf if interval is None else self.case.average_from + number * interval


def saved_snapshots(out: Path) -> list[Path]:
    """Those of the run in `out`, oldest first."""
    return sorted((out / SNAPSHOT_FOLDER).glob("snapshot-" + "[0-9]" * 10))


def write_snapshot(
    out: Path, case: Case, grid: Grid, flow: Flow, velocity: Tensor, *, time: float, closure_sha256: str | None
) -> None:
    """Every rank calls this with its own columns."""
    nx, nz = case.output.snapshot_modes or grid.modes[::2]
    field = SavedField(
        folder=_snapshot_folder(out, Schedule(case).latest(time)),
        format=SNAPSHOT_FORMAT,
        time=time,
        modes=(nx, grid.modes[1], nz),
        frame_velocity=flow.frame_velocity,
        case=case.model_dump(mode="json"),
        closure_sha256=closure_sha256,
    )
    write_field(field, grid, truncate(velocity, nx, nz, first_kx=grid.kx_block.start))


def discard_snapshots(out: Path, ranks: Ranks, *, after: int) -> None:
    """Remove what an earlier launch wrote beyond its last checkpoint, so that the rest is one trajectory."""
    with together(ranks):
        for folder in reversed(saved_snapshots(out) if ranks.rank == 0 else []):
            if folder >= _snapshot_folder(out, after + 1):
                shutil.rmtree(folder)


def _snapshot_folder(out: Path, number: int) -> Path:
    return out / SNAPSHOT_FOLDER / f"snapshot-{number:010d}"
