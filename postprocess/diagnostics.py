"""Reasons to distrust a run's averages, whatever they are compared with."""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from eddywall.postprocess.scores import skin_friction
from eddywall.postprocess.statistics import Averages, Statistics, pool
from eddywall.postprocess.wall_units import WallUnits

SHORTEST_AVERAGE = 200.0  # h / U_b
SHORTEST_BATCH = 10.0  # h / U_b, about the time over which the wall stress stays correlated
FEWEST_BATCHES = 4


def diagnose(statistics: Statistics) -> list[str]:
    """One sentence for each problem of a run that has at least one batch."""
    run = WallUnits(statistics, pool(statistics.batches))
    checks = (_laminar_flow, _short_average, _weak_sampling_errors, _unsettled_average, _imbalance, _unresolved_wall)
    return [note for check in checks for note in check(run)]


def _laminar_flow(run: WallUnits) -> Iterator[str]:
    # Turbulence holds vv near u_tau^2. The last batch tells, since a flow may decay during the average.
    last = run.statistics.batches[-1]
    if last.vv.max() < 0.01 * last.wall_shear_stress:
        yield "The flow is laminar: by the end its wall-normal fluctuations are below 0.1 u_tau."


def _short_average(run: WallUnits) -> Iterator[str]:
    span = run.average.duration * run.average.bulk_velocity
    # An average starts and ends on a time step, so it can fall just short of the span that was asked for.
    if span < SHORTEST_AVERAGE - 0.5:
        yield f"The average covers only {span:.3g} h/U_b; published scores need at least {SHORTEST_AVERAGE:g}."


def _weak_sampling_errors(run: WallUnits) -> Iterator[str]:
    count = len(run.statistics.batches)
    span = run.average.duration * run.average.bulk_velocity / count
    if count < FEWEST_BATCHES:
        yield f"Too few batches ({count}) to estimate sampling errors well, or to see whether the average has settled."
    elif span < SHORTEST_BATCH:
        yield f"Batches of {span:.2g} h/U_b are not independent, so the sampling errors are likely too small."


def _unsettled_average(run: WallUnits) -> Iterator[str]:
    batches, y = run.statistics.batches, run.statistics.y
    if len(batches) < FEWEST_BATCHES:
        return
    series = [
        ("skin friction", [skin_friction(batch) for batch in batches], 0.02),
        ("bulk velocity", [batch.bulk_velocity for batch in batches], 0.005),
        ("turbulent kinetic energy", [_energy(y, batch) for batch in batches], 0.1),
    ]
    drifts = [
        f"{name} changes by {change:+.1%}"
        for name, values, least in series
        if abs(change := _significant_change(np.array(values))) > least
    ]
    if drifts:
        yield f"The average has not settled: within it, {' and '.join(drifts)}. Start averaging later."


def _energy(y: np.ndarray, batch: Averages) -> float:
    return float(np.trapezoid(batch.variances.sum(axis=0), y))


def _significant_change(values: np.ndarray) -> float:
    """The relative change over a series that a steady trend or a first value apart explains, or else 0.

    Each shape is fitted by least squares, and must pass Student's t test at the level 0.002.
    """
    if np.ptp(values) == 0:
        return 0.0
    freedom = len(values) - 2
    threshold = stdtrit(freedom, 0.999)
    for shape in (np.linspace(0, 1, len(values)), np.arange(len(values)) > 0):
        explained = np.corrcoef(shape, values)[0, 1] ** 2
        if explained * freedom > threshold**2 * (1 - explained):
            return float(np.polyfit(shape, values, 1)[0] / values.mean())
    return 0.0


def _imbalance(run: WallUnits) -> Iterator[str]:
    # Near the wall a coarse grid's own error can be as large, so only the outer flow is tested.
    outer = run.wall_distance > 0.1
    gap = np.abs(run.shear_stresses.sum(axis=0) - (1 - run.wall_distance))[outer].max(initial=0)
    if gap > 0.05:
        yield (
            f"The total shear stress is off its straight line by {gap:.0%} of the wall stress: "
            "the average has not settled, or a force acts that is not a stress."
        )


def _unresolved_wall(run: WallUnits) -> Iterator[str]:
    y = run.statistics.y
    first = max(y[1] - y[0], y[-1] - y[-2]) * run.re_tau
    if first > 1:
        yield f"The wall is unresolved: the first point is at y+ = {first:.2f}, above 1."
