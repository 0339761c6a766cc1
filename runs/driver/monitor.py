"""The few numbers that a run reads back from the device and shares among its ranks, and their history."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eddywall.postprocess.statistics import STRESS_COMPONENTS, History
from eddywall.solver import chebyshev
from eddywall.solver.grid import WALLS
from eddywall.solver.simulation import Simulation
from eddywall.solver.stability import advection_rate, stable_dt

XY = STRESS_COMPONENTS.index("xy")
MOST_HISTORY_ROWS = 4096
# A flow has run away when its stable step is this much shorter than the bulk velocity takes to cross a cell.
RUNAWAY = 1e-3


class MeanFlowGauge:
    """The bulk velocity and wall shear stress of mean profiles on the Gauss points, in float64."""

    def __init__(self, ny: int, viscosity: float) -> None:
        away_from_wall = np.array([0.5, -0.5])
        self.average = chebyshev.averaging_weights(ny)
        self.viscous = viscosity * away_from_wall @ chebyshev.interpolation(ny, WALLS, derivative=1)
        self.modelled = -away_from_wall @ chebyshev.interpolation(ny, WALLS)

    def bulk_velocity(self, mean_u: np.ndarray) -> float:
        return float(self.average @ mean_u)

    def wall_shear_stress(self, mean_u: np.ndarray, subgrid_xy: np.ndarray) -> float:
        """nu dU/dy - tau_xy, averaged over both walls."""
        return float(self.viscous @ mean_u + self.modelled @ subgrid_xy)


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
        self.gauge = MeanFlowGauge(grid.modes[1], float(simulation.flow.viscosity))
        self.shortest_dt = RUNAWAY / (float(grid.kx.max() + grid.kz.max()) + grid.modes[1])

    def read(self, velocity: Tensor, stop_wanted: bool = False) -> Reading:
        """Every rank calls this with its part of the present velocity. One rank's wish to stop is everyone's."""
        simulation, grid = self.simulation, self.simulation.grid
        advection = advection_rate(grid, simulation.flow, velocity)
        limit = stable_dt(advection, simulation.damping_rate, self.cfl)
        mean_u, subgrid_xy = velocity[0, :, 0, 0].real * grid.holds_mean, simulation.mean_stress[XY]
        local = torch.cat([torch.stack([advection, limit, limit.new_full((), stop_wanted)]), mean_u, subgrid_xy])
        everyone = grid.ranks.gather(local.cpu()).double().numpy()
        advection_rates, limits, stops = everyone[:, :3].T
        if not (np.isfinite(everyone).all() and limits.min() > self.shortest_dt):
            return Reading(math.nan, math.nan, math.nan, math.nan, has_diverged=True, stop_wanted=True)
        mean, stress = everyone[:, 3:].sum(0).reshape(2, -1)
        bulk, wall = self.gauge.bulk_velocity(mean), self.gauge.wall_shear_stress(mean, stress)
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
