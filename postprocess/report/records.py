"""The report for other programs: plain data for JSON, and CSV. Relative errors are fractions, not percentages."""

import csv
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from eddywall.postprocess.references.reference import Reference, ReferenceFlow
from eddywall.postprocess.report.runs import Run
from eddywall.postprocess.sampling import Estimate
from eddywall.postprocess.scores import SCORE_NAMES
from eddywall.postprocess.statistics import VELOCITY_COMPONENTS

FORMAT_VERSION = 1
_FLOW_NAMES = ("re_tau", "re_bulk", "skin_friction")


def run_record(run: Run) -> dict[str, Any]:
    """Every run has the same keys; what is unknown is None."""
    assessment, provenance = run.assessment, run.statistics.provenance
    return {
        "name": run.name,
        "folder": str(run.folder),
        "closure": provenance.closure,
        "closure_sha256": provenance.closure_sha256,
        "version": provenance.version,
        "reference": _reference_record(assessment.reference),
        "fitted": assessment.fitted,
        "averaging_time": assessment.averaging_time,
        "batches": len(run.statistics.batches),
        "flow": _estimates(assessment.flow, _FLOW_NAMES),
        "scores": _estimates(assessment.scores, SCORE_NAMES),
        "peak_rms": _estimates(assessment.peak_rms, VELOCITY_COMPONENTS),
        "reference_peak_rms": {name: assessment.reference_peak_rms.get(name) for name in VELOCITY_COMPONENTS},
        "ensemble": {"members": len(run.members), "intervals": run.intervals()} if run.members else None,
        "notes": assessment.notes,
        "case": json.loads(provenance.case, parse_constant=str),
    }


def _reference_record(reference: ReferenceFlow | None) -> dict[str, Any] | None:
    if reference is None:
        return None
    record = {name: getattr(reference, name) for name in ("name", "credit", *_FLOW_NAMES)}
    return record | {"has_curves": isinstance(reference, Reference)}


def _estimates(estimates: dict[str, Estimate], names: tuple[str, ...]) -> dict[str, dict[str, Any] | None]:
    return {name: asdict(estimates[name]) if name in estimates else None for name in names}


def write_csv(path: Path, runs: list[Run]) -> None:
    """One row for each run. What is unknown is an empty cell."""
    rows = [_csv_row(run_record(run)) for run in runs]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, fieldnames=list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _csv_row(record: dict[str, Any]) -> dict[str, Any]:
    row = {key: record[key] for key in ("name", "closure", "reference", "fitted", "averaging_time")}
    row["reference"] = (record["reference"] or {}).get("name")
    for group, prefix in (("flow", ""), ("scores", "score_"), ("peak_rms", "peak_rms_")):
        for name, estimate in record[group].items():
            row[f"{prefix}{name}"] = estimate and estimate["value"]
            row[f"{prefix}{name}_sampling_error"] = estimate and estimate["error"]
    row |= {f"reference_peak_rms_{name}": value for name, value in record["reference_peak_rms"].items()}
    row |= {"notes": " ".join(record["notes"]), "version": record["version"], "format_version": FORMAT_VERSION}
    return row | {"closure_sha256": record["closure_sha256"], "case": json.dumps(record["case"])}
