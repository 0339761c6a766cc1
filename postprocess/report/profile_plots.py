"""Figures of averages against the distance from the wall."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.interpolate import PchipInterpolator

from eddywall.postprocess.ensemble import predictive_interval
from eddywall.postprocess.references.reference import Reference
from eddywall.postprocess.report import style
from eddywall.postprocess.report.runs import Run
from eddywall.postprocess.statistics import VELOCITY_COMPONENTS, pool
from eddywall.postprocess.targets import filtered_targets
from eddywall.postprocess.wall_units import WallUnits

_MARKERS: dict[str, Any] = {"marker": "o", "markersize": 2.2}
_STEPS_PER_INTERVAL = 8
_STRESS_DASHES = {"viscous": ":", "resolved": "--", "subgrid": "-.", "total": "-"}


def draw_mean_velocity(runs: list[Run]) -> Figure | None:
    """U+ against log y+."""
    if not (shown := style.averaged(runs)):
        return None
    figure = style.new_figure(3.8)
    axes = figure.subplots()
    for reference in style.references(runs):
        _plot_off_wall(axes, reference, reference.mean_u, **style.DNS)
    for run, colour in shown:
        profiles = run.in_wall_units()
        _plot_off_wall(axes, profiles, profiles.mean_u, color=colour, **_MARKERS)
        _plot_band(axes, profiles, [member.in_wall_units().mean_u for member in run.members], colour)
    sublayer, log_layer = np.geomspace(0.5, 12), np.array([8, max(axes.dataLim.xmax, 30)])
    axes.plot(sublayer, sublayer, log_layer, np.log(log_layer) / 0.41 + 5.2, **style.GUIDE)
    axes.set(xlabel="$y^+$", ylabel="$U^+$", xlim=(0.5, None), ylim=(0, None))
    dns = [(style.dns_label(style.references(runs)), style.DNS)] if style.references(runs) else []
    style.add_legend(figure, [*_entries(shown), *dns, *style.band_entries(runs), ("law of the wall", style.GUIDE)])
    return figure


def draw_rms(runs: list[Run]) -> Figure | None:
    """The three rms values, with the unfiltered DNS and its estimate after filtering to each run's grid."""
    if not (shown := style.averaged(runs)):
        return None
    figure = style.new_figure(3.0)
    panels = figure.subplots(1, 3, sharex=True)
    entries = _entries(shown)
    unfiltered = [reference for reference in style.references(runs) if reference.variances is not None]
    for reference in unfiltered:
        _plot_rms(panels, reference, reference.variances, **style.DNS)
    if unfiltered:
        entries.append((f"{style.dns_label(unfiltered)}, unfiltered", style.DNS))
    estimates = style.filtered_estimates(runs)
    for run, reference, look in estimates:
        targets = filtered_targets(reference, reference.wall_distance, run.statistics.kx, run.statistics.kz)
        _plot_rms(panels, reference, targets.variances, **look)
    if estimates:
        entries.append(("filtered DNS (estimate)", style.FILTERED))
    for run, colour in shown:
        profiles = run.in_wall_units()
        _plot_rms(panels, profiles, profiles.variances, color=colour, **_MARKERS)
        members = [np.sqrt(member.in_wall_units().variances) for member in run.members]
        for index, axes in enumerate(panels):
            _plot_band(axes, profiles, [rms[index] for rms in members], colour)
    for axes, component in zip(panels, VELOCITY_COMPONENTS, strict=True):
        axes.set(xlabel="$y^+$", ylabel=rf"${component}_\mathrm{{rms}}^+$", xlim=(1, None), ylim=(0, None))
    style.add_legend(figure, [*entries, *style.band_entries(runs)])
    return figure


def draw_shear_stress(runs: list[Run]) -> Figure | None:
    """The parts of the mean shear stress, which sum to 1 - y/h in a steady flow."""
    if not (shown := style.averaged(runs)):
        return None
    figure = style.new_figure(3.4)
    outer, inner = figure.subplots(1, 2, sharey=True)
    for run, colour in shown:
        profiles = WallUnits(run.statistics, pool(run.statistics.batches))
        parts = profiles.shear_stresses
        for stress, dashes in zip([*parts, parts.sum(axis=0)], _STRESS_DASHES.values(), strict=True):
            outer.plot(profiles.wall_distance, stress, color=colour, linestyle=dashes)
            _plot_off_wall(inner, profiles, stress, color=colour, linestyle=dashes)
    entries = style.run_entries(shown)
    entries += [(part, {"color": "0.4", "linestyle": dashes}) for part, dashes in _STRESS_DASHES.items()]
    exact = style.DNS | {"linewidth": 0.5}
    outer.plot([0, 1], [1, 0], **exact)
    outer.set(xlabel="$y/h$", ylabel=r"$\tau / \tau_w$", xlim=(0, 1))
    inner.set(xlabel="$y^+$")
    style.add_legend(figure, [*entries, ("1 \N{MINUS SIGN} y/h", exact)])
    return figure


def _plot_off_wall(axes: Axes, flow: Reference | WallUnits, values: np.ndarray, **look: Any) -> None:
    axes.semilogx(*_curve(flow, values), markevery=_STEPS_PER_INTERVAL, **look)


def _plot_band(axes: Axes, flow: WallUnits, members: list[np.ndarray], colour: str) -> None:
    if members:
        y_plus, (low, high) = _curve(flow, predictive_interval(members))
        axes.fill_between(y_plus, low, high, color=colour, **style.BAND)


def _curve(flow: Reference | WallUnits, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join the points by a monotone curve in y: on a log axis, straight lines would bulge near the wall."""
    points = flow.wall_distance[1:]
    between = np.geomspace(points[:-1], points[1:], _STEPS_PER_INTERVAL, endpoint=False, axis=1)
    distances = np.append(between, points[-1])
    return distances * flow.re_tau, PchipInterpolator(flow.wall_distance, values, axis=-1)(distances)


def _plot_rms(panels: np.ndarray, flow: Reference | WallUnits, variances: Any, **look: Any) -> None:
    for axes, variance in zip(panels, variances, strict=True):
        _plot_off_wall(axes, flow, np.sqrt(variance), **look)


def _entries(shown: list[tuple[Run, str]]) -> style.Legend:
    return [(label, look | _MARKERS) for label, look in style.scaled_run_entries(shown)]
