"""A study's results as JSON, CSV and Markdown."""

import csv
import io
import json
import re
from collections import Counter
from pathlib import Path

from eddywall.postprocess.files import replace_text
from eddywall.postprocess.report.tables import FOOTNOTE, MISSING, table_sections
from eddywall.runs.study.outcomes import Outcome, Row, by_case, result_row
from eddywall.runs.study.plan import Trial

LEGEND = (
    "Error is the mean magnitude of the relative errors in skin friction, mean velocity and rms values that a case's "
    f"reference allows, so compare it within a case. {FOOTNOTE.partition(' Peaks')[0]}"
)


def write_tables(outcomes: list[Outcome], out: Path) -> None:
    rows = [result_row(outcome) for outcome in outcomes]
    replace_text(out / "results.json", json.dumps(rows, indent=2) + "\n")
    replace_text(out / "results.csv", csv_text([row | {"notes": " ".join(row["notes"])} for row in rows]))
    replace_text(out / "results.md", _markdown(outcomes))


def tally(outcomes: list[Outcome]) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    return ", ".join(f"{count} {status}" for status, count in counts.most_common())


def csv_text(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, fieldnames=_columns(rows))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _markdown(outcomes: list[Outcome]) -> str:
    blocks = ["# Results", f"Runs: {tally(outcomes)}.", escape(LEGEND)]
    for name, group in by_case(outcomes).items():
        table = markdown_table([_cells(outcome) for outcome in group])
        blocks += [f"## {escape(name)}", escape(_describe_case(group[0].trial)), table, _notes(group)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _describe_case(trial: Trial) -> str:
    (length, width), reference = trial.case.flow.box, trial.reference
    spacings = "Re_tau {re_tau:.0f}, dx+ {dx_plus:.0f}, dz+ {dz_plus:.0f}, first y+ {first_y_plus:.2f}"
    return (
        f"{spacings.format(**trial.resolution)}, box {length:.4g} x {width:.4g}, "
        f"modes {' x '.join(map(str, trial.case.grid.modes))}. "
        f"{'Interpolated reference' if trial.is_interpolated else 'Reference'}: {reference.name}, {reference.credit}."
    )


def _columns(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(label for row in sorted(rows, key=len, reverse=True) for label in row))


def markdown_table(rows: list[dict[str, str]]) -> str:
    """Columns with nothing to show are dropped."""
    shown = [label for label in _columns(rows) if any(row.get(label, MISSING) != MISSING for row in rows)]
    lines = [shown, ["---"] * len(shown), *([row.get(label, MISSING) for label in shown] for row in rows)]
    return "\n".join(f"| {' | '.join(map(escape, line))} |" for line in lines)


def _cells(outcome: Outcome) -> dict[str, str]:
    sections = table_sections([outcome.run]) if outcome.run else []
    scores = next((section for section in sections if section[0][0] == "Scores are"), [])
    return {
        "Model": outcome.trial.model.label,
        "Seed": str(outcome.trial.case.seed),
        "Weights": str(outcome.trial.model.parameters),
        "Status": outcome.status,
        "Error, %": _number(outcome.error, 100),
        **{label: cell for label, (cell,) in scores},
        "In trained range": {True: "yes", False: "no", None: MISSING}[outcome.is_in_trained_range],
        "ms per step": _number(outcome.summary.get("seconds_per_step"), 1000),
        "ms per h/U_b": _number(outcome.summary.get("seconds_per_time_unit"), 1000),
    }


def _number(value: float | None, factor: float) -> str:
    return MISSING if value is None else f"{factor * value:.2f}"


def _notes(outcomes: list[Outcome]) -> str:
    """Each note once, after the runs that it concerns unless it concerns them all."""
    concerned: dict[str, list[str]] = {}
    for outcome in outcomes:
        for note in outcome.notes:
            concerned.setdefault(note, []).append(f"{outcome.trial.model.label} (seed {outcome.trial.case.seed})")
    return "\n".join(
        f"- {escape(note if len(runs) == len(outcomes) else ', '.join(runs) + ': ' + note)}"
        for note, runs in concerned.items()
    )


def escape(text: str) -> str:
    """Text that Markdown shows as it is, on one line. An underscore within a word is not markup."""
    return re.sub(r"[\\`*\[\]<>|$&#~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
