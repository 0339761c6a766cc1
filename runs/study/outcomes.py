"""Scores a trial, and describes it as a row of `results.json`."""

from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

from eddywall.postprocess.assessment import assess
from eddywall.postprocess.report.runs import Run
from eddywall.postprocess.sampling import Estimate
from eddywall.postprocess.scores import SCORE_NAMES
from eddywall.postprocess.statistics import STATISTICS_FILE, read_statistics
from eddywall.runs.driver.folder import SUMMARY_FILE
from eddywall.runs.study.endings import FORMAT_VERSION, Ending, Status, read_record
from eddywall.runs.study.plan import Trial

RELATIVE_SCORES = ("skin_friction", "mean_velocity", "rms_u", "rms_v", "rms_w")
LAMINAR_NOTE = "The flow is laminar"

type Row = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """Only a run that reached its end has a `run` and a `summary`."""

    trial: Trial
    status: Status
    notes: list[str]
    run: Run | None = None
    summary: dict[str, Any] = field(default_factory=dict)

    @property
    def scores(self) -> dict[str, Estimate]:
        return self.run.assessment.scores if self.run else {}

    def mean_score(self, names: tuple[str, ...]) -> float | None:
        """The mean magnitude of those of these scores that the run has."""
        values = [abs(self.scores[name].value) for name in names if name in self.scores]
        return fmean(values) if values else None

    @property
    def error(self) -> float | None:
        return self.mean_score(RELATIVE_SCORES)

    @property
    def is_in_trained_range(self) -> bool | None:
        trial, training = self.trial, self.trial.model.training
        if training is None or not training.trained_range:
            return None
        dt = self.summary["time"] / self.summary["steps"] if self.summary else trial.case.time.dt
        dt_plus = dt and dt * trial.reference.re_tau**2 / trial.reference.re_bulk
        return not training.range_warnings(**trial.resolution, dt_plus=dt_plus)


def score_trial(trial: Trial, ending: Ending, out: Path) -> Outcome:
    if ending.status != "finished":
        return Outcome(trial, ending.status, [ending.reason])
    folder = out / trial.folder
    try:
        statistics = read_statistics(folder / STATISTICS_FILE)
        assessment = assess(statistics, trial.reference)
    except (ValueError, OSError) as error:
        return Outcome(trial, "failed", [str(error)])
    if trial.is_interpolated and trial.model.training:  # training fits such profiles, so they test nothing unseen
        assessment = replace(assessment, fitted=True)
    is_laminar = any(note.startswith(LAMINAR_NOTE) for note in assessment.notes)
    run, summary = Run(str(trial), folder, statistics, assessment), read_record(folder / SUMMARY_FILE)
    return Outcome(trial, "laminar" if is_laminar else "finished", assessment.notes, run, summary)


def result_row(outcome: Outcome) -> Row:
    """Every row has the same keys; what is unknown is None."""
    trial, assessment = outcome.trial, outcome.run.assessment if outcome.run else None
    return {
        "case": trial.case_name,
        "model": trial.model.label,
        "seed": trial.case.seed,
        "parameters": trial.model.parameters,
        "status": outcome.status,
        "error": outcome.error,
        **_score_columns(outcome.scores),
        "reference": trial.reference.name,
        "reference_interpolated": trial.is_interpolated,
        "fitted": assessment.fitted if assessment else None,
        "in_trained_range": outcome.is_in_trained_range,
        **trial.resolution,
        "re_bulk": trial.case.flow.re_bulk,
        "box": list(trial.case.flow.box),
        "modes": list(trial.case.grid.modes),
        "averaging_time": assessment.averaging_time if assessment else None,
        **{key: outcome.summary.get(key) for key in ("steps", "seconds_per_step", "seconds_per_time_unit", "device")},
        "backend": trial.case.solver.backend,
        "closure": trial.model.closure,
        "closure_sha256": trial.model.sha256,
        "version": outcome.summary.get("eddywall_version") or version("eddywall"),
        "folder": trial.folder.as_posix(),
        "notes": outcome.notes,
        "format_version": FORMAT_VERSION,
    }


def _score_columns(scores: dict[str, Estimate]) -> Row:
    """Named as in a report's scores.csv."""
    columns = {}
    for name in SCORE_NAMES:
        estimate = scores.get(name)
        columns[f"score_{name}"] = estimate.value if estimate else None
        columns[f"score_{name}_sampling_error"] = estimate.error if estimate else None
    return columns


def by_case(outcomes: list[Outcome]) -> dict[str, list[Outcome]]:
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.trial.case_name, []).append(outcome)
    return groups
