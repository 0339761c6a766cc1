"""A learning study's rows, as means over seeds, and the files that show them."""

import json
import statistics
from pathlib import Path
from typing import Any

import matplotlib.style

from eddywall.postprocess.files import replace_text
from eddywall.postprocess.report import style
from eddywall.postprocess.report.tables import MISSING
from eddywall.runs.settings import Table
from eddywall.runs.study.learning.study import Entry, LearningStudy, Result, Scores, Trial
from eddywall.runs.study.learning.tasks import record_in
from eddywall.runs.study.tables import csv_text, escape, markdown_table

SPREAD = "_spread"
LEGEND = "Values are means over the seeds, with the standard deviation between them."


def collect_result(entry: Entry, trials: list[Trial]) -> Result:
    """If a seed diverged the row has no scores, since a mean over the others would flatter the model."""
    records = [record_in(trial.folder) for trial in trials]
    finished = [(trial, record["scores"]) for trial, record in zip(trials, records, strict=True) if "scores" in record]
    has_diverged = any("reason" in record for record in records)
    row = {"model": entry.model, "data": entry.data.name, **entry.labels}
    row |= {"parameters": finished[0][1]["parameters"] if finished else None, "error": None}
    if not has_diverged:
        row |= _means([scores for _, scores in finished])
    row |= {
        "learning_rate": trials[0].learning_rate if trials and entry.is_learned else None,
        "seeds": len(finished),
        "status": "diverged" if has_diverged else "finished" if records and all(records) else "unfinished",
        "trials": [
            {"seed": trial.seed, "folder": str(trial.folder.relative_to(trial.out)), "status": "unfinished"}
            | {key: value for key, value in record.items() if key in ("status", "reason", "scores")}
            for trial, record in zip(trials, records, strict=True)
        ],
    }
    return Result(entry, row, [trial for trial, _ in finished])


def write_results(study: LearningStudy, results: list[Result], out: Path) -> None:
    rows = [result.row for result in results]
    replace_text(out / "results.json", json.dumps(rows, indent=2) + "\n")
    replace_text(out / "results.csv", csv_text([_without(row, "trials") for row in rows]))
    replace_text(out / "results.md", _markdown(study, results, out))
    _save_figures(study, [result for result in results if result.row["error"] is not None], out / "figures")


def _means(by_seed: list[Scores]) -> Table:
    """A score that any seed lacks is None."""
    means: Table = {}
    for name in dict.fromkeys(name for scores in by_seed for name in scores if name != "parameters"):
        values = [scores[name] for scores in by_seed] if all(name in scores for scores in by_seed) else []
        means[name] = statistics.fmean(values) if values else None
        means[name + SPREAD] = statistics.stdev(values) if len(values) > 1 else None
    return means


def _markdown(study: LearningStudy, results: list[Result], out: Path) -> str:
    blocks = [f"# Results: {study.study}", escape(f"{study.DESCRIPTION} {LEGEND}")]
    for name, data in {result.entry.data.name: result.entry.data for result in results}.items():
        facts = record_in(data.folder(out)).get("scores", {})
        blocks += [
            f"## {escape(name)}",
            "\n".join(f"- {escape(_heading(key))}: {_cell(value)}" for key, value in facts.items()),
            markdown_table([_cells(result.row) for result in results if result.entry.data.name == name]),
        ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _cells(row: Table) -> dict[str, str]:
    shown = _without(row, "data", "trials", *(key + SPREAD for key in row))
    return {_heading(key): _cell(value, row.get(key + SPREAD)) for key, value in shown.items()}


def _cell(value: Any, spread: float | None = None) -> str:
    text = MISSING if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return text if spread is None else f"{text} ± {spread:.2g}"


def _heading(key: str) -> str:
    return key.replace("_", " ").capitalize()


def _without(row: Table, *keys: str) -> Table:
    return {key: value for key, value in row.items() if key not in keys}


def _save_figures(study: LearningStudy, results: list[Result], folder: Path) -> None:
    """An earlier launch's figures go first, since they may show other settings. `.drawn` lists them."""
    folder.mkdir(exist_ok=True)
    index, drawn = folder / ".drawn", []
    for name in index.read_text(encoding="utf-8").splitlines() if index.is_file() else ():
        (folder / Path(name).name).unlink(missing_ok=True)
    with matplotlib.style.context(["default", style.SETTINGS]):
        for name, figure in study.figures(results) if results else ():
            drawn += [f"{name}.png", f"{name}.pdf"]
            replace_text(index, "\n".join(drawn))
            for each in drawn[-2:]:
                figure.savefig(folder / each)
