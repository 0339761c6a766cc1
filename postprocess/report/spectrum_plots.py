"""Figures of one-dimensional spectra, as densities so that boxes of any size overlay."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from eddywall.postprocess.ensemble import predictive_interval
from eddywall.postprocess.references.reference import Reference
from eddywall.postprocess.report import style
from eddywall.postprocess.report.runs import Run
from eddywall.postprocess.statistics import VELOCITY_COMPONENTS
from eddywall.postprocess.targets import filtered_targets

_WANTED_Y_PLUS = (30, 100, 400)
_LEAST_ENERGY = 1e-30


def draw_spectra(runs: list[Run], direction: str) -> Figure | None:
    """Spectra along `direction`, "x" or "z": a row of u, v and w for each of a few heights."""
    if not (shown := style.averaged(runs)):
        return None
    estimates = style.filtered_estimates(runs)
    reference = estimates[0][1] if estimates else None
    y_plus = _choose_heights(reference, min(run.in_wall_units().re_tau for run, _ in shown))
    figure = style.new_figure(0.9 + 1.6 * len(y_plus))
    panels = figure.subplots(len(y_plus), 3, sharex=True, sharey=True, squeeze=False)
    for run, colour in shown:
        k, heights = getattr(run.statistics, f"k{direction}"), np.minimum(y_plus / run.in_wall_units().re_tau, 1)
        energy, *members = (
            each.in_wall_units().spectra(heights)["xz".index(direction)] for each in (run, *run.members)
        )
        _plot(panels, k, energy, color=colour, zorder=3)
        if members:
            _plot_band(panels, k, members, colour)
    entries = style.scaled_run_entries(shown) + style.band_entries(runs)
    widest = max(getattr(run.statistics, f"k{direction}")[-1] for run, _ in shown)
    if reference is not None:
        _plot_reference(panels, reference, estimates, y_plus, direction, 4 * widest)
        entries += [(f"{style.dns_label([reference])}, unfiltered", style.DNS)]
        entries += [("filtered DNS (estimate)", style.FILTERED)]
    _finish(panels, y_plus, direction, widest)
    style.add_legend(figure, [*entries, ("slope \N{MINUS SIGN}5/3", style.GUIDE)])
    return figure


def _choose_heights(reference: Reference | None, re_tau: float) -> np.ndarray:
    """y+ in the buffer layer, the log layer and the outer flow, where the reference has spectra."""
    wanted = np.minimum(_WANTED_Y_PLUS, re_tau)
    if reference is None or reference.spectra is None:
        return np.unique(wanted)
    return np.unique(reference.spectra.heights[_nearest(reference, wanted)]) * reference.re_tau


def _nearest(reference: Any, y_plus: np.ndarray) -> np.ndarray:
    return np.abs(reference.spectra.heights * reference.re_tau - y_plus[:, None]).argmin(axis=1)


def _plot_reference(
    panels: np.ndarray,
    reference: Reference,
    estimates: list[tuple[Run, Reference, dict[str, Any]]],
    y_plus: np.ndarray,
    direction: str,
    k_limit: float,
) -> None:
    rows = _nearest(reference, y_plus)
    k, energy = getattr(reference.spectra, f"k{direction}"), getattr(reference.spectra, direction)
    _plot(panels, k[k <= k_limit], energy[:, rows][..., k <= k_limit], **style.DNS)
    for run, flow, look in estimates:
        if flow.name == reference.name:
            targets = filtered_targets(flow, flow.wall_distance, run.statistics.kx, run.statistics.kz)
            energy = getattr(targets, f"spectrum_{direction}")[:, rows]
            _plot(panels, getattr(run.statistics, f"k{direction}"), energy, **look)


def _plot(panels: np.ndarray, k: np.ndarray, energy: np.ndarray, **look: Any) -> None:
    """Draw energy per mode [3, height, k] over the wavenumber spacing."""
    if len(k) > 1:
        for (row, component), axes in np.ndenumerate(panels):
            axes.loglog(k[1:], energy[component, row, 1:] / k[1], **look)


def _plot_band(panels: np.ndarray, k: np.ndarray, members: list[np.ndarray], colour: str) -> None:
    ends = np.exp(predictive_interval([np.log(np.maximum(each[..., 1:], _LEAST_ENERGY)) for each in members])) / k[1]
    for (row, component), axes in np.ndenumerate(panels):
        axes.fill_between(k[1:], *ends[:, component, row], color=colour, **style.BAND)


def _finish(panels: np.ndarray, y_plus: np.ndarray, direction: str, widest: float) -> None:
    for (row, component), axes in np.ndenumerate(panels):
        _plot_slope(axes, widest)
        name = 2 * VELOCITY_COMPONENTS[component]
        axes.text(0.05, 0.07, f"${name}$, $y^+ = {y_plus[row]:.0f}$", transform=axes.transAxes)
        axes.yaxis.set_minor_locator(NullLocator())
    for axes in panels[-1]:
        axes.set_xlabel(f"$k_{direction} h$")
    for axes in panels[:, 0]:
        axes.set_ylabel(r"$E / (u_\tau^2 h)$")


def _plot_slope(axes: Axes, widest: float) -> None:
    """A k^(-5/3) line that passes just above the curves."""
    compensated = np.concatenate([line.get_ydata() * np.power(line.get_xdata(), 5 / 3) for line in axes.get_lines()])
    if np.isfinite(compensated).any():
        k = widest * np.array([0.5, 3])
        axes.loglog(k, 2 * np.nanmax(compensated) * k ** (-5 / 3), **style.GUIDE)
