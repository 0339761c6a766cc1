"""Decides whether a case may start in a folder, or go on from the checkpoint there."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from eddywall.closure.catalogue import SHIPPED
from eddywall.postprocess.files import sha256
from eddywall.postprocess.statistics import STATISTICS_FILE
from eddywall.runs.driver import checkpoints
from eddywall.runs.driver.fields import SavedField
from eddywall.runs.driver.folder import CHECKPOINT_FOLDER, SUMMARY_FILE
from eddywall.runs.driver.snapshots import saved_snapshots
from eddywall.runs.driver.state import Contents, RunState
from eddywall.runs.launch import together
from eddywall.runs.schema import Case
from eddywall.solver.ranks import Ranks

PHYSICS = (
    "flow.re_bulk",
    "flow.re_tau",
    "flow.box",
    "grid.modes",
    "walls.eta",
    "walls.solid_cells",
    "seed",
    "closure.draw",
)


class Resumption(NamedTuple):
    checkpoint: SavedField
    state: RunState
    case: Case  # with the checkpoint's `time.average_from` where the case left it open


def find_resumption(
    case: Case, contents: Contents, out: Path, ranks: Ranks, *, resume: bool, say: Callable[[str], None]
) -> Resumption | None:
    """Nothing for a folder that holds no run. Every rank calls this."""
    folder = out / CHECKPOINT_FOLDER
    with together(ranks):
        is_used = any((out / name).exists() for name in (STATISTICS_FILE, SUMMARY_FILE))
        is_used |= bool(checkpoints.saved_checkpoints(folder))
        if (is_used or saved_snapshots(out)) and not resume:
            raise ValueError(
                f"--out: {out} already holds a run; pass --resume to go on with it, or name another folder"
            )
    if not is_used:
        if resume:
            say(f"There is no run to resume in {out}, so this one starts from the beginning.")
        return None
    checkpoint = checkpoints.newest_sound_checkpoint(folder, ranks, say)
    with together(ranks):
        state = checkpoints.read_run_state(checkpoint.folder)
        if case.time.average_from is None:
            case = case.averaged_from(state.case["time"]["average_from"])
        changes = _physics_changes(case, contents, state) + _time_conflicts(case, state)
        if changes := changes + _snapshot_conflicts(case, state):
            raise ValueError(f"cannot resume {out}: {'; '.join(changes)}")
    with together(ranks):
        if ranks.rank == 0:
            checkpoints.set_aside_newer(checkpoint.folder)
    return Resumption(checkpoint, state, case)


def _value(table: Any, key: str) -> Any:
    for name in key.split("."):
        table = table.get(name)
    return table


def _physics_changes(case: Case, contents: Contents, state: RunState) -> list[str]:
    table = case.model_dump(mode="json")
    weights, earlier_weights = contents.closure_sha256, state.contents.closure_sha256
    keys = [*PHYSICS] if weights and earlier_weights else [*PHYSICS, "closure.model"]
    if "penalized" in (case.solver.backend, state.case["solver"]["backend"]):  # its points are not the others'
        keys.append("solver.backend")
    pairs = {key: (_value(table, key), _value(state.case, key)) for key in keys}
    pairs["walls.mask"] = contents.mask, state.contents.mask
    pairs["start_from"] = contents.start, state.contents.start
    changes = [f"{key} is {_shown(now)}, but was {_shown(then)}" for key, (now, then) in pairs.items() if now != then]
    if weights and earlier_weights and weights != earlier_weights:
        shipped = "".join(f", as in {name}" for name, path in SHIPPED.items() if sha256(path) == earlier_weights)
        changes.append(f"closure.model has other weights (SHA-256 {weights:.12}, was {earlier_weights:.12}{shipped})")
    return changes


def _shown(value: Any) -> str:
    return "unset" if value is None else str(value)


def _snapshot_conflicts(case: Case, state: RunState) -> list[str]:
    """Once begun, the snapshots must stay one equally spaced series."""
    now, earlier = case.output.model_dump(mode="json"), state.case["output"]
    if earlier.get("snapshot_every") is None or state.clock.time < state.case["time"]["average_from"]:
        return []
    return [
        f"output.{name} is {_shown(now[name])}, but the snapshots began with {_shown(earlier[name])}"
        for name in ("snapshot_every", "snapshot_modes")
        if now[name] != earlier[name]
    ]


def _time_conflicts(case: Case, state: RunState) -> list[str]:
    clock, earlier_start, conflicts = state.clock, state.case["time"]["average_from"], []
    if clock.has_passed(case.time.end):
        conflicts.append(f"time.end is {case.time.end:g}, but the run has reached t = {clock.time:g}")
    if case.average_from != earlier_start and state.totals.durations:
        conflicts.append(f"time.average_from is {case.average_from:g}, but averaging began at {earlier_start:g}")
    elif case.average_from != earlier_start and clock.has_passed(case.average_from):
        conflicts.append(f"time.average_from is {case.average_from:g}, but the run has reached t = {clock.time:g}")
    return conflicts
