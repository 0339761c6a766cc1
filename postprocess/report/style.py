"""The look that the figures share."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from eddywall.postprocess.ensemble import COVERAGE
from eddywall.postprocess.references.reference import Reference
from eddywall.postprocess.report.runs import Run

PAGE_WIDTH = 7.0  # inches: two columns of a journal

SETTINGS: dict[Any, Any] = {
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
}

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then two more.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#8c564b")
DNS: dict[str, Any] = {"color": "black", "linewidth": 0.9}
FILTERED: dict[str, Any] = DNS | {"linestyle": "--"}
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "linestyle": ":"}
BAND: dict[str, Any] = {"alpha": 0.25, "linewidth": 0}

type Legend = list[tuple[str, dict[str, Any]]]


def new_figure(height: float) -> Figure:
    return Figure(figsize=(PAGE_WIDTH, height), layout="constrained")


def coloured(runs: list[Run]) -> list[tuple[Run, str]]:
    """Each run with the colour that it has in every figure."""
    return list(zip(runs, cycle(COLOURS)))


def averaged(runs: list[Run]) -> list[tuple[Run, str]]:
    """As `coloured`, for the runs that have an average."""
    return [(run, colour) for run, colour in coloured(runs) if run.statistics.batches]


def references(runs: list[Run]) -> list[Reference]:
    """The runs' references that have curves, each once."""
    flows = (run.assessment.reference for run in runs)
    return list({flow.name: flow for flow in flows if isinstance(flow, Reference)}.values())


def filtered_estimates(runs: list[Run]) -> list[tuple[Run, Reference, dict[str, Any]]]:
    """The first scored run on each distinct grid and reference with spectra, and the look of its filtered DNS.

    A lone estimate is black; several take their runs' colours.
    """
    firsts: dict[tuple[Any, ...], tuple[Run, Reference, str]] = {}
    for run, colour in coloured(runs):
        flow = run.assessment.reference
        if run.assessment.scores and isinstance(flow, Reference) and flow.spectra is not None:
            firsts.setdefault((flow.name, tuple(run.statistics.kx), tuple(run.statistics.kz)), (run, flow, colour))
    return [
        (run, flow, FILTERED | {"color": colour if len(firsts) > 1 else "black"})
        for run, flow, colour in firsts.values()
    ]


def run_entries(runs: Iterable[tuple[Run, str]]) -> Legend:
    return [(run.name, {"color": colour}) for run, colour in runs]


def band_entries(runs: list[Run]) -> Legend:
    look = BAND | {"color": "0.3", "linewidth": 7}
    return [(f"{COVERAGE:.0%} of the ensemble", look)] * any(run.members for run in runs)


def scaled_run_entries(runs: Iterable[tuple[Run, str]]) -> Legend:
    """As `run_entries`, marking the runs that are not drawn in a reference's wall units."""
    return [
        (run.name if run.assessment.scores else f"{run.name} (own wall units)", {"color": colour})
        for run, colour in runs
    ]


def dns_label(flows: list[Reference]) -> str:
    return f"DNS ({', '.join(flow.name for flow in flows)})"


def add_legend(figure: Figure | SubFigure, entries: Legend) -> None:
    """List line styles above the panels. Labels are plain text, whatever characters a run's name holds."""
    columns = min(len(entries), 5, max(1, 110 // (10 + max(len(label) for label, _ in entries))))
    handles = [Line2D([], [], **style) for _, style in entries]
    legend = figure.legend(handles, ["label"] * len(entries), loc="outside upper center", ncols=columns)
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False)
