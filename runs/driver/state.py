"""Everything but the velocity that a run needs to go on, and its place in an HDF5 file."""

import json
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import h5py
import numpy as np

from eddywall.runs.driver.averaging import Totals
from eddywall.runs.driver.clock import Clock
from eddywall.runs.driver.ladder import Ladder
from eddywall.runs.driver.monitor import HistoryRow, Recorder
from eddywall.runs.driver.stopwatch import Timing


class Contents(NamedTuple):
    """What a case names by a path, which may move."""

    closure_sha256: str | None = None
    mask: str | None = None
    start: str | None = None  # the name of the folder that it started from


@dataclass(frozen=True, kw_only=True)
class RunState:
    case: dict[str, Any]
    contents: Contents
    closure_calls: int
    clock: Clock
    ladder: Ladder
    recorder: Recorder
    latest: HistoryRow
    totals: Totals
    timing: Timing
    warnings: list[str]


def write_state(file: h5py.File, state: RunState) -> None:
    """Add to the state file of a saved field, which already holds the case."""
    file.attrs["steps"] = state.clock.steps
    totals, recorder = state.totals, state.recorder
    file["history"] = np.reshape(recorder.rows, (-1, len(HistoryRow._fields)))
    file["integrals"], file["held"] = totals.integrals, totals.held
    file["driver"] = json.dumps(
        {
            "contents": state.contents._asdict(),
            "closure_calls": state.closure_calls,
            "clock": asdict(state.clock),
            "ladder": asdict(state.ladder),
            "recorder": {"offered": recorder.offered, "stride": recorder.stride},
            "latest": state.latest._asdict(),
            "totals": {name: getattr(totals, name) for name in ("durations", "held_for", "batch_duration")},
            "timing": asdict(state.timing),
            "warnings": state.warnings,
        }
    )


def read_state(file: h5py.File) -> RunState:
    driver = json.loads(file["driver"][()])
    return RunState(
        case=json.loads(file["case"][()]),
        contents=Contents(**driver["contents"]),
        closure_calls=driver["closure_calls"],
        clock=Clock(**driver["clock"]),
        ladder=Ladder(**driver["ladder"]),
        recorder=Recorder(file["history"][()], **driver["recorder"]),
        latest=HistoryRow(**driver["latest"]),
        totals=Totals(file["integrals"][()], file["held"][()], **driver["totals"]),
        timing=Timing(**driver["timing"]),
        warnings=driver["warnings"],
    )
