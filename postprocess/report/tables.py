"""The report's table for people, as the terminal and the page both show it."""

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from eddywall.postprocess.ensemble import COVERAGE
from eddywall.postprocess.report.runs import Run
from eddywall.postprocess.sampling import Estimate
from eddywall.postprocess.statistics import VELOCITY_COMPONENTS

MISSING = "-"
FOOTNOTE = (
    "± is one standard error from batch means. Errors in rms and spectra are against an estimate of the "
    "filtered DNS, which assumes a separable spectrum. Peaks are in the reference's wall units; its own are unfiltered."
)

# Each score's label, factor and format.
_SCORES = {
    "skin_friction": ("Skin friction error, %", 100, "+.2f"),
    "mean_velocity": ("Mean velocity error, %", 100, ".2f"),
    "rms_u": ("u rms error, %", 100, ".1f"),
    "rms_v": ("v rms error, %", 100, ".1f"),
    "rms_w": ("w rms error, %", 100, ".1f"),
    "spectrum_x": ("x spectra error, decades", 1, ".3f"),
    "spectrum_z": ("z spectra error, decades", 1, ".3f"),
}
_INTERVALS = {"re_tau": ("Re_tau", 1, ".1f"), "skin_friction_error": ("skin friction error, %", 100, "+.2f")}
_RUNS_PER_TERMINAL_TABLE = 3

type Section = list[tuple[str, list[str]]]


def table_sections(runs: list[Run]) -> list[Section]:
    """Groups of rows, each row a label and one cell for each run. Rows with nothing to show are dropped."""
    sections = []
    for cells_of in (_setting_cells, _score_cells, _ensemble_cells, _peak_cells):
        columns = [cells_of(run) for run in runs]
        rows = [(label, [column[label] for column in columns]) for label in columns[0]]
        sections.append([(label, cells) for label, cells in rows if set(cells) != {MISSING}])
    return [section for section in sections if section]


def _setting_cells(run: Run) -> dict[str, str]:
    assessment, reference = run.assessment, run.assessment.reference
    re_bulk = assessment.flow.get("re_bulk")
    return {
        "Closure": run.statistics.provenance.closure,
        "Modes": " x ".join(map(str, run.statistics.modes)),
        "Averaged over, h/U_b": f"{assessment.averaging_time:.1f}",
        "Re_bulk": f"{re_bulk.value:.0f}" if re_bulk else MISSING,
        "Re_tau": _format(assessment.flow.get("re_tau"), 1, ".1f"),
        "Reference": reference.name if reference else MISSING,
        "Reference's Re_tau": f"{reference.re_tau:.1f}" if reference else MISSING,
    }


def _score_cells(run: Run) -> dict[str, str]:
    scores = run.assessment.scores
    standing = ("fitted" if run.assessment.fitted else "held out") if scores else "withheld"
    cells = {label: _format(scores.get(name), factor, style) for name, (label, factor, style) in _SCORES.items()}
    return {"Scores are": standing, **cells}


def _ensemble_cells(run: Run) -> dict[str, str]:
    cells, intervals = {"Ensemble members": str(len(run.members) or MISSING)}, run.intervals()
    for name, (label, factor, style) in _INTERVALS.items():
        ends = " to ".join(format(factor * end, style) for end in intervals.get(name, ()))
        cells[f"{COVERAGE:.0%} interval of {label}"] = ends or MISSING
    return cells


def _peak_cells(run: Run) -> dict[str, str]:
    cells = {}
    for component in VELOCITY_COMPONENTS:
        unfiltered = run.assessment.reference_peak_rms.get(component)
        cells[f"Peak {component} rms"] = _format(run.assessment.peak_rms.get(component), 1, ".3f")
        cells[f"Peak {component} rms of the DNS"] = MISSING if unfiltered is None else f"{unfiltered:.3f}"
    return cells


def _format(estimate: Estimate | None, factor: float, style: str) -> str:
    if estimate is None:
        return MISSING
    value = format(factor * estimate.value, style)
    return value if estimate.error is None else f"{value} ± {factor * estimate.error:{style.lstrip('+')}}"


def terminal_table(runs: list[Run]) -> Group:
    """The table, a few runs at a time so that it fits a terminal, and then the notes."""
    starts = range(0, len(runs), _RUNS_PER_TERMINAL_TABLE)
    tables = [_rich_table(runs[start : start + _RUNS_PER_TERMINAL_TABLE]) for start in starts]
    notes = [Text.assemble((f"{run.name}: ", "bold yellow"), note) for run in runs for note in run.assessment.notes]
    return Group(*tables, Text(FOOTNOTE, style="dim"), *notes)


def _rich_table(runs: list[Run]) -> Table:
    # Text is never read as markup, which a plain string would be.
    table = Table(box=box.ROUNDED)
    table.add_column(overflow="fold")
    for run in runs:
        table.add_column(Text(run.name), justify="right", overflow="fold")
    for section in table_sections(runs):
        for label, cells in section:
            table.add_row(label, *map(Text, cells))
        table.add_section()
    return table
