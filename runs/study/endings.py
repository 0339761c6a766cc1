"""How a trial's run ended, and what its folder remembers of that."""

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

from eddywall.postprocess.files import replace_text
from eddywall.postprocess.statistics import STATISTICS_FILE
from eddywall.runs.driver.folder import SUMMARY_FILE
from eddywall.runs.settings import dotted
from eddywall.runs.study.plan import Trial

FORMAT_VERSION = 1  # of all that a study adds to its runs
DIVERGENCE_FILE = "diverged.json"
DIVERGENCE_MESSAGE = "the flow diverged"

type Status = Literal["finished", "laminar", "diverged", "unfinished", "failed"]


class Ending(NamedTuple):
    status: Status
    reason: str = ""


NOT_STARTED = Ending("unfinished", "the study stopped before this run's turn")


def read_record(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except OSError, ValueError:
        return {}


def recorded_ending(trial: Trial, folder: Path) -> Ending | None:
    """The ending of an earlier launch with the same settings, if another launch would only repeat it."""
    summary, divergence = read_record(folder / SUMMARY_FILE), read_record(folder / DIVERGENCE_FILE)
    if summary.get("finished") and not _changed_keys(trial, summary) and (folder / STATISTICS_FILE).is_file():
        return Ending("finished")
    if divergence and not _changed_keys(trial, divergence):
        return Ending("diverged", divergence["reason"])
    return None


def record_ending(trial: Trial, folder: Path, exit_status: int, last_line: str) -> Ending:
    """The ending of the process that has just left. A divergence is written down, since the driver keeps none."""
    if exit_status and last_line.startswith(DIVERGENCE_MESSAGE):
        record = {"reason": last_line, "case": trial.case.model_dump(mode="json"), "closure_sha256": trial.model.sha256}
        replace_text(folder / DIVERGENCE_FILE, json.dumps(record | {"format_version": FORMAT_VERSION}, indent=2) + "\n")
        return Ending("diverged", last_line)
    if exit_status:
        return Ending("failed", last_line if exit_status > 0 else f"the process was ended by signal {-exit_status}")
    (folder / DIVERGENCE_FILE).unlink(missing_ok=True)
    summary = read_record(folder / SUMMARY_FILE)
    if not summary.get("finished"):
        return Ending("unfinished", f"stopped at t = {summary.get('time', 0):g} of {trial.case.time.end:g}")
    if changed := _changed_keys(trial, summary):
        return Ending("failed", f"{folder} holds a finished run with another {', '.join(changed)}")
    return Ending("finished")


def _changed_keys(trial: Trial, record: dict[str, Any]) -> list[str]:
    """The settings that affect the result and differ. A learned closure is known by its weights, not their path."""
    ignored = {"output.checkpoint_every", "time.wall_clock_limit", "solver.device"}
    if trial.case.time.average_from is None:
        ignored.add("time.average_from")
    now, earlier = dotted(trial.case.model_dump(mode="json")), dotted(record["case"])
    now["closure.model"] = trial.model.sha256 or now["closure.model"]
    earlier["closure.model"] = record["closure_sha256"] or earlier["closure.model"]
    return [key for key in now if key not in ignored and now[key] != earlier.get(key)]
