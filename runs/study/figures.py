"""A study's figures: the errors by model and case, and each learned model's gates."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddywall.postprocess.report import style
from eddywall.postprocess.report.flow_plots import draw_gates
from eddywall.runs.study.outcomes import RELATIVE_SCORES, Outcome, by_case
from eddywall.runs.study.plan import file_name

MOST_GATE_CASES = 4
MARKERS = "osD^vP*X<"
# Each panel's label, the scores whose mean magnitude it shows, and their factor.
PANELS = (
    ("summary error, %", RELATIVE_SCORES, 100),
    ("skin friction, %", ("skin_friction",), 100),
    ("mean velocity, %", ("mean_velocity",), 100),
    ("rms values, %", ("rms_u", "rms_v", "rms_w"), 100),
    ("spectra, decades", ("spectrum_x", "spectrum_z"), 1),
)

type Looks = dict[str, dict[str, Any]]


def save_figures(outcomes: list[Outcome], folder: Path) -> None:
    """Save each figure that there are data for, in place of an earlier launch's."""
    folder.mkdir(exist_ok=True)
    for suffix in ("png", "pdf"):
        for earlier in (folder / f"errors.{suffix}", *folder.glob(f"gates-*.{suffix}")):
            earlier.unlink(missing_ok=True)
    with matplotlib.style.context(["default", style.SETTINGS]):
        for name, figure in (("errors", draw_errors(outcomes)), *_gate_figures(outcomes)):
            if figure is not None:
                figure.savefig(folder / f"{name}.png")
                figure.savefig(folder / f"{name}.pdf")


def draw_errors(outcomes: list[Outcome]) -> Figure | None:
    """A panel for each kind of error, a column for each case and a marker for each run."""
    panels = [panel for panel in PANELS if any(outcome.mean_score(panel[1]) for outcome in outcomes)]
    if not panels:
        return None
    cases, looks = by_case(outcomes), _looks(outcomes)
    figure = style.new_figure(1.6 + 1.5 * len(panels))
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (label, names, factor) in zip(column, panels, strict=True):
        for place, group in enumerate(cases.values()):
            axes.axvspan(place - 0.5, place + 0.5, color="0.94" if place % 2 else "white", linewidth=0)
            _plot_case(axes, place, group, looks, names, factor)
        axes.set(ylabel=label, yscale="log", xlim=(-0.5, len(cases) - 0.5))
    labels = [name + " (interpolated)" * group[0].trial.is_interpolated for name, group in cases.items()]
    column[-1].set_xticks(range(len(cases)), labels, rotation=40, ha="right", rotation_mode="anchor", parse_math=False)
    grey = {"color": "0.4", "linestyle": "none"}
    keys = [("fitted", grey | {"marker": "o", "fillstyle": "none"}), ("diverged or laminar", grey | {"marker": "x"})]
    style.add_legend(figure, [*looks.items(), *keys])
    return figure


def _looks(outcomes: list[Outcome]) -> Looks:
    labels = dict.fromkeys(outcome.trial.model.label for outcome in outcomes)
    return {
        label: {"color": colour, "marker": marker, "markersize": 4, "linestyle": "none"}
        for label, colour, marker in zip(labels, cycle(style.COLOURS), cycle(MARKERS))
    }


def _plot_case(axes: Axes, place: int, group: list[Outcome], looks: Looks, names: tuple[str, ...], factor: int) -> None:
    """A run that lost its turbulence or blew up is a cross on the top edge. A single score has an error bar."""
    positions = dict(zip(looks, place + np.linspace(-0.45, 0.45, len(looks) + 2)[1:-1], strict=True))
    for outcome in group:
        position, look = positions[outcome.trial.model.label], looks[outcome.trial.model.label]
        if outcome.status in ("diverged", "laminar"):
            axes.plot(position, 1, "x", color=look["color"], transform=axes.get_xaxis_transform(), clip_on=False)
        elif outcome.run and (value := outcome.mean_score(names)):
            error = outcome.scores[names[0]].error if len(names) == 1 else None
            fill = "none" if outcome.run.assessment.fitted else "full"
            axes.errorbar(position, factor * value, error and factor * error, elinewidth=0.6, fillstyle=fill, **look)


def _gate_figures(outcomes: list[Outcome]) -> Iterator[tuple[str, Figure | None]]:
    turbulent = [outcome for outcome in outcomes if outcome.status == "finished" and outcome.trial.model.training]
    for label in dict.fromkeys(outcome.trial.model.label for outcome in turbulent):
        shown = _spread_over_re_tau([outcome for outcome in turbulent if outcome.trial.model.label == label])
        runs = [replace(outcome.run, name=_gate_title(outcome)) for outcome in shown if outcome.run]
        yield f"gates-{file_name(label)}", draw_gates(runs)


def _spread_over_re_tau(outcomes: list[Outcome]) -> list[Outcome]:
    """The first seed of a few cases, from the lowest Reynolds number to the highest."""
    firsts = sorted((group[0] for group in by_case(outcomes).values()), key=lambda each: each.trial.reference.re_tau)
    places = np.linspace(0, len(firsts) - 1, min(len(firsts), MOST_GATE_CASES))
    return [firsts[round(place)] for place in places]


def _gate_title(outcome: Outcome) -> str:
    spacings = "Re_tau {re_tau:.0f}, dx+ {dx_plus:.0f}, dz+ {dz_plus:.0f}".format(**outcome.trial.resolution)
    return f"{outcome.trial.case_name}: {spacings}"
