"""The few numbers that a run reads back from the device and shares among its ranks, and their history."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eddywall.postprocess.statistics import STRESS_COMPONENTS, History
from eddywall.solver.axis import Axis
from eddywall.solver.simulation import Simulation
from eddywall.solver.stability import advection_rate, penalty_rate, stable_dt

XY = STRESS_COMPONENTS.index("xy")
MOST_HISTORY_ROWS = 4096
# A flow has run away when its stable step is this much shorter than the bulk velocity takes to cross a cell.
RUNAWAY = 1e-3


def wall_shear_stress(
    axis: Axis, viscosity: float, mean_u: np.ndarray, subgrid_xy: np.ndarray, obstacle_slope: float
) -> float:
    """nu dU/dy - tau_xy, averaged over both walls, with the drag on any obstacles."""
    return float(axis.viscous_wall_stress(viscosity, mean_u) + viscosity * obstacle_slope - axis.wall_flux @ subgrid_xy)


class Reading(NamedTuple):
    """The same on every rank."""

    advection_rate: float
    stable_dt: float
    bulk_velocity: float
    wall_shear_stress: float
    has_diverged: bool
    stop_wanted: bool


class Monitor:
    def __init__(self, simulation: Simulation, cfl: float) -> None:
        self.simulation, self.cfl = simulation, cfl
        grid = simulation.grid
        self.viscosity, self.penalty_rate = float(simulation.flow.viscosity), penalty_rate(grid, simulation.flow)
        self.shortest_dt = RUNAWAY / (float(grid.kx.max() + grid.kz.max()) + grid.modes[1])

    def read(self, velocity: Tensor, stop_wanted: bool = False) -> Reading:
        """Every rank calls this with its part of the present velocity. One rank's wish to stop is everyone's."""
        simulation, grid = self.simulation, self.simulation.grid
        advection = advection_rate(grid, simulation.flow, velocity)
        limit = stable_dt(advection, simulation.damping_rate.maximum(self.penalty_rate), self.cfl)
        mean_u, subgrid_xy = velocity[0, :, 0, 0].real * grid.holds_mean, simulation.mean_stress[XY]
        numbers = torch.stack([advection, limit, limit.new_full((), stop_wanted), grid.obstacle_slope(velocity[0])])
        everyone = grid.ranks.gather(torch.cat([numbers, mean_u, subgrid_xy]).cpu()).double().numpy()
        advection_rates, limits, stops, obstacle_slopes = everyone[:, : len(numbers)].T
        if not (np.isfinite(everyone).all() and limits.min() > self.shortest_dt):
            return Reading(math.nan, math.nan, math.nan, math.nan, has_diverged=True, stop_wanted=True)
        mean, stress = everyone[:, len(numbers) :].sum(0).reshape(2, -1)
        bulk = float(grid.axis.weights @ mean)
        wall = wall_shear_stress(grid.axis, self.viscosity, mean, stress, obstacle_slopes[0])
        return Reading(float(advection_rates[0]), float(limits.min()), bulk, wall, False, bool(stops.any()))


class HistoryRow(NamedTuple):
    time: float
    bulk_velocity: float
    wall_shear_stress: float
    dt: float
    cfl: float


class Recorder:
    """Keeps every `stride`-th row that it is offered, and doubles the stride whenever it is full."""

    def __init__(self, rows: np.ndarray | None = None, offered: int = 0, stride: int = 1) -> None:
        self.rows = [] if rows is None else [HistoryRow(*row) for row in rows.tolist()]
        self.offered, self.stride = offered, stride

    def offer(self, row: HistoryRow) -> None:
        if self.offered % self.stride == 0:
            self.rows.append(row)
        self.offered += 1
        if len(self.rows) == MOST_HISTORY_ROWS:
            self.rows, self.stride = self.rows[::2], 2 * self.stride

    def history(self, latest: HistoryRow) -> History:
        rows = [row for row in self.rows if row.time < latest.time] + [latest]
        return History(**dict(zip(HistoryRow._fields, np.array(rows).T, strict=True)))
