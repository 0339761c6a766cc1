"""Figures that need no average: the history, the final field and the closure's gates."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddywall.postprocess.ensemble import predictive_interval
from eddywall.postprocess.report import style
from eddywall.postprocess.report.runs import Run


def draw_history(runs: list[Run]) -> Figure | None:
    """The bulk velocity and Re_tau in time, pale before the average begins."""
    if not (shown := [(run, colour) for run, colour in style.coloured(runs) if len(run.statistics.history.time)]):
        return None
    figure = style.new_figure(3.8)
    bulk, friction = figure.subplots(2, sharex=True, height_ratios=(1, 2))
    for run, colour in shown:
        history = run.statistics.history
        averaged = history.time > history.time[-1] - sum(batch.duration for batch in run.statistics.batches)
        series = [_series(each, history.time) for each in (run, *run.members)]
        for axes, values, *members in zip((bulk, friction), *series, strict=True):
            axes.plot(history.time, values, color=colour, alpha=0.4)
            axes.plot(history.time[averaged], values[averaged], color=colour)
            if members:
                axes.fill_between(history.time, *predictive_interval(members), color=colour, **style.BAND)
    entries = style.run_entries(shown) + style.band_entries(runs)
    targets = {flow.name: flow.re_tau for run in runs if run.assessment.scores and (flow := run.assessment.reference)}
    for re_tau in targets.values():
        friction.axhline(re_tau, **style.DNS)
    if targets:
        entries.append((f"DNS ({', '.join(targets)})", style.DNS))
    # A constant flow rate would otherwise be magnified until its rounding errors fill the panel.
    low, high = bulk.get_ylim() if bulk.dataLim.height > 0 else bulk.dataLim.intervaly
    bulk.set(ylabel="$U_b$", xmargin=0, ylim=(low - 0.01 * abs(low), high + 0.01 * abs(high)))
    friction.set(xlabel="$t$", ylabel=r"$Re_\tau$", xmargin=0)
    style.add_legend(figure, entries)
    return figure


def _series(run: Run, times: np.ndarray) -> list[np.ndarray]:
    """The bulk velocity and Re_tau."""
    history = run.statistics.history
    re_tau = np.sqrt(np.maximum(history.wall_shear_stress, 0)) / run.statistics.viscosity
    return [np.interp(times, history.time, values) for values in (history.bulk_velocity, re_tau)]


def draw_slices(runs: list[Run]) -> Figure | None:
    """The streamwise velocity from the side and from above, a row for each run."""
    if not (shown := [(run, run.statistics.slice) for run in runs if run.statistics.slice is not None]):
        return None
    figure = style.new_figure(2.1 * len(shown))
    panels = figure.subplots(len(shown), 2, squeeze=False)
    for (side, above), (run, planes) in zip(panels, shown, strict=True):
        _plot_plane(side, planes.x, planes.y, planes.u_xy, "viridis")
        side.set(ylabel="$y/h$", ylim=(-1, 1))
        side.set_title(run.name, parse_math=False)
        _plot_plane(above, planes.x, planes.z, planes.u_xz, "magma")
        above.set(ylabel="$z/h$", title=f"{planes.height:.3g} $h$ from the wall")
    return figure


def _plot_plane(axes: Axes, x: np.ndarray, across: np.ndarray, u: np.ndarray, colours: str) -> None:
    mesh = axes.pcolormesh(x, across, u.T, shading="gouraud", cmap=colours, rasterized=True)
    axes.set(xlabel="$x/h$", aspect="equal")
    axes.figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.03, 1)), label="$u$")


def draw_gates(runs: list[Run]) -> Figure | None:
    """The weight of each expert from wall to wall, and near the lower wall, a row for each run."""
    if not (shown := [(run, run.statistics.gates) for run in runs if run.statistics.gates is not None]):
        return None
    figure = style.new_figure(2.7 * len(shown))
    for row, (run, gates) in zip(figure.subfigures(len(shown), squeeze=False).flat, shown, strict=True):
        across, near_wall = row.subplots(1, 2, sharey=True)
        y = run.statistics.y
        lower = (y > y[0]) & (y <= 0)
        entries: style.Legend = [(name, {"color": colour}) for name, colour in zip(gates.names, cycle(style.COLOURS))]
        for weights, (_, look) in zip(gates.weights, entries, strict=True):
            across.plot(y, weights, **look)
            near_wall.semilogx(1 + y[lower], weights[lower], **look)
        across.set(xlabel="$y/h$", ylabel="gate weight", xlim=(-1, 1), ylim=(-0.03, 1.03))
        across.set_title(run.name, parse_math=False)
        near_wall.set(xlabel="distance from the wall / $h$")
        style.add_legend(row, entries)
    return figure
