"""Draws errors against a model's size or depth."""

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from eddywall.runs.settings import Table


def draw_error_curves(axes: Axes, curves: list[tuple[str, list[Table]]], along: str) -> None:
    """A curve of rows in each colour, on logarithmic axes. Bars are the spread over seeds."""
    for colour, rows in curves:
        points = sorted((row[along], 100 * row["error"], 100 * (row["error_spread"] or 0)) for row in rows)
        if points:
            axes.errorbar(*zip(*points, strict=True), color=colour, marker="o", markersize=3, elinewidth=0.7)
    axes.set(xscale="log", yscale="log", ylabel="relative $L^2$ test error, %")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_minor_locator(LogLocator(subs=(2, 3, 5, 7)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_formatter(StrMethodFormatter("{x:g}"))
