"""Snapshots: the velocity at equally spaced times, each in a folder laid out like a checkpoint."""

import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import h5py
from torch import Tensor

from eddywall.runs.driver import checkpoints
from eddywall.runs.driver.folder import SNAPSHOT_FOLDER
from eddywall.runs.launch import together
from eddywall.runs.schema import Case
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid
from eddywall.solver.ranks import Ranks
from eddywall.solver.truncation import truncate

FORMAT, FORMAT_VERSION = "eddywall-snapshot", 1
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


class Snapshot(NamedTuple):
    folder: Path
    time: float
    modes: tuple[int, int, int]  # as stored
    frame_velocity: float
    case: dict[str, Any]


def saved_snapshots(out: Path) -> list[Path]:
    """Those of the run in `out`, oldest first."""
    return sorted((out / SNAPSHOT_FOLDER).glob("snapshot-" + "[0-9]" * 10))


def write_snapshot(out: Path, case: Case, grid: Grid, flow: Flow, velocity: Tensor, time: float) -> None:
    """Every rank calls this with its own columns."""
    nx, nz = case.output.snapshot_modes or grid.modes[::2]

    def describe(file: h5py.File) -> None:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, time=time, modes=(nx, grid.modes[1], nz))
        file.attrs.update(frame_velocity=flow.frame_velocity, frame_shift=flow.frame_velocity * time)
        file["case"] = case.model_dump_json()

    target = _snapshot_folder(out, Schedule(case).latest(time))
    checkpoints.write_velocity(target, grid, truncate(velocity, nx, nz, first_kx=grid.kx_block.start), describe)


def discard_snapshots(out: Path, ranks: Ranks, *, after: int) -> None:
    """Remove what an earlier launch wrote beyond its last checkpoint, so that the rest is one trajectory."""
    with together(ranks):
        for folder in reversed(saved_snapshots(out) if ranks.rank == 0 else []):
            if folder >= _snapshot_folder(out, after + 1):
                shutil.rmtree(folder)


def read_snapshot(folder: Path) -> Snapshot:
    """Check its files, and describe it. `checkpoints.read_velocity` reads its field."""
    try:
        checkpoints.verify(folder, Ranks())
    except (ValueError, OSError) as error:
        raise ValueError(f"the snapshot {folder} is damaged: {error}") from error
    with h5py.File(folder / checkpoints.STATE_FILE, "r", locking=False) as file:
        attributes = file.attrs
        if (attributes["format"], attributes["format_version"]) != (FORMAT, FORMAT_VERSION):
            raise ValueError(f"{folder} is not a snapshot of format version {FORMAT_VERSION}")
        time, frame_velocity = float(attributes["time"]), float(attributes["frame_velocity"])
        return Snapshot(folder, time, tuple(attributes["modes"].tolist()), frame_velocity, json.loads(file["case"][()]))


def _snapshot_folder(out: Path, number: int) -> Path:
    return out / SNAPSHOT_FOLDER / f"snapshot-{number:010d}"
