"""Which figures a report has, and their files."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from eddywall.postprocess.report.flow_plots import draw_gates, draw_history, draw_slices
from eddywall.postprocess.report.profile_plots import draw_mean_velocity, draw_rms, draw_shear_stress
from eddywall.postprocess.report.runs import Run
from eddywall.postprocess.report.spectrum_plots import draw_spectra
from eddywall.postprocess.report.style import SETTINGS

_FOLDED = "Both halves folded, in the reference's wall units."
_ESTIMATE = "The filtered DNS is an estimate for the run's grid, which assumes a separable spectrum."

# Each figure's file name, how to draw it, its title and its caption.
_FIGURES: dict[str, tuple[Callable[[list[Run]], Figure | None], str, str]] = {
    "history": (draw_history, "History", "Bulk velocity and friction Reynolds number; pale before the average begins."),
    "mean_velocity": (
        draw_mean_velocity,
        "Mean velocity",
        f"{_FOLDED} Dots are grid points. The law of the wall is U+ = y+ and U+ = ln(y+) / 0.41 + 5.2.",
    ),
    "rms": (draw_rms, "Velocity fluctuations", f"Resolved rms values. {_FOLDED} {_ESTIMATE}"),
    "shear_stress": (
        draw_shear_stress,
        "Shear-stress balance",
        "Both halves folded, in each run's own wall units. In a steady flow the parts sum to 1 - y/h.",
    ),
    "spectra_x": (partial(draw_spectra, direction="x"), "Streamwise spectra", f"{_FOLDED} {_ESTIMATE}"),
    "spectra_z": (partial(draw_spectra, direction="z"), "Spanwise spectra", f"{_FOLDED} {_ESTIMATE}"),
    "slices": (draw_slices, "Final flow", "Streamwise velocity on an x-y plane and on an x-z plane near the wall."),
    "gates": (draw_gates, "Gates", "The weight of each of the closure's experts. The weights sum to one."),
}


@dataclass(frozen=True)
class SavedFigure:
    """A figure on disk. Its PDF lies beside the PNG."""

    png: Path
    title: str
    caption: str


def save_figures(runs: list[Run], folder: Path) -> list[SavedFigure]:
    """Save each figure that the runs have data for, and remove an earlier report's copy of the others."""
    folder.mkdir(parents=True, exist_ok=True)
    saved = []
    with matplotlib.style.context(["default", SETTINGS]):
        for name, (draw, title, caption) in _FIGURES.items():
            png, pdf = folder / f"{name}.png", folder / f"{name}.pdf"
            if (figure := draw(runs)) is None:
                png.unlink(missing_ok=True)
                pdf.unlink(missing_ok=True)
                continue
            _save(figure, [png, pdf], _provenance(runs))
            saved.append(SavedFigure(png, title, caption))
    return saved


def _save(figure: Figure, paths: list[Path], provenance: str) -> None:
    # Laying out costs as much as drawing, so it is done once for all formats.
    if (layout := figure.get_layout_engine()) is not None:
        layout.execute(figure)
    figure.set_layout_engine(None)
    for path in paths:
        figure.savefig(path, metadata={"Subject": provenance})


def _provenance(runs: list[Run]) -> str:
    """What made each run, as JSON for the files' metadata."""
    return json.dumps({run.name: asdict(run.statistics.provenance) for run in runs})
