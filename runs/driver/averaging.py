"""Time averages in batches. Each rank adds up its own share on its device; ranks meet only to write."""

import math
from dataclasses import dataclass
from itertools import batched
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from eddywall.postprocess.statistics import Averages
from eddywall.runs.driver.monitor import XY, wall_shear_stress
from eddywall.solver.axis import Axis
from eddywall.solver.grid import Grid
from eddywall.solver.moments import Moments

MOST_BATCHES = 16


def sample_layout(modes: tuple[int, int, int]) -> dict[str, tuple[int, ...]]:
    """The parts of a sample, in the order in which they lie in one flat vector."""
    nx, ny, nz = modes
    return {
        "mean": (3, ny),
        "mean_squared": (3, ny),
        "uv": (ny,),
        "spectrum_x": (3, ny, nx // 2),
        "spectrum_z": (3, ny, nz // 2),
        "obstacle_slope": (),
        "subgrid_stress": (6, ny),
    }


@dataclass(frozen=True)
class Totals:
    """What the accumulators hold, summed over the ranks."""

    integrals: np.ndarray  # [batch, sample]: over time, up to the latest sample; the last batch is still open
    held: np.ndarray  # [sample]: the latest sample
    durations: list[float]  # of each batch, `held_for` included
    held_for: float
    batch_duration: float


class Accumulator:
    """Integrates over time in float64, holding each sample until the next one.

    The first batches are one sample long. Whenever there are 16, neighbours merge in pairs and later batches
    are twice as long, so there are 8 to 16 of nearly equal duration however far the run is taken.
    """

    def __init__(self, grid: Grid) -> None:
        self.ranks = grid.ranks
        size = sum(math.prod(shape) for shape in sample_layout(grid.modes).values())
        self.integrals = torch.zeros(MOST_BATCHES, size, dtype=torch.float64, device=grid.device)
        self.held = torch.zeros_like(self.integrals[0])
        self.durations: list[float] = []
        self.held_for = self.batch_duration = 0.0

    def hold(self, moments: Moments, subgrid_stress: Tensor) -> None:
        """Take a new sample, which stands for the time that elapses until the next."""
        if self.durations:
            self.integrals[len(self.durations) - 1].add_(self.held, alpha=self.held_for)
        if not self.durations or self.durations[-1] + self.held_for / 2 >= self.batch_duration:
            self._open_batch()
        mean = moments.mean.double()
        parts = (mean, mean * mean, *moments[1:], subgrid_stress)
        self.held, self.held_for = torch.cat([part.flatten() for part in parts]), 0.0

    def elapse(self, duration: float) -> None:
        self.held_for += duration
        self.durations[-1] += duration

    def totals(self) -> Totals:
        """Every rank must call this. It leaves the accumulator as it is."""
        summed = self.ranks.sum(torch.cat([self.integrals[: len(self.durations)], self.held[None]]).cpu()).numpy()
        return Totals(summed[:-1], summed[-1], list(self.durations), self.held_for, self.batch_duration)

    def restore(self, totals: Totals) -> None:
        """Go on from `totals`, which become the first rank's share."""
        self.durations, self.held_for = list(totals.durations), totals.held_for
        self.batch_duration = totals.batch_duration
        if self.ranks.rank == 0:
            self.integrals[: len(self.durations)].copy_(torch.from_numpy(totals.integrals))
            self.held.copy_(torch.from_numpy(totals.held))

    def _open_batch(self) -> None:
        if len(self.durations) == MOST_BATCHES:
            merged = self.integrals[::2] + self.integrals[1::2]
            self.integrals.zero_()[: len(merged)] = merged
            self.durations = [sum(pair) for pair in batched(self.durations, 2, strict=True)]
            self.batch_duration = fmean(self.durations)
        self.durations.append(0.0)


def batch_averages(totals: Totals, grid: Grid, viscosity: float) -> list[Averages]:
    """The average over each batch. An open batch that is less than half full joins the one before."""
    if not totals.durations:
        return []
    integrals, durations = list(totals.integrals), list(totals.durations)
    integrals[-1] = integrals[-1] + totals.held_for * totals.held
    if len(durations) > 1 and durations[-1] < durations[-2] / 2:
        integrals[-2:], durations[-2:] = [integrals[-2] + integrals[-1]], [durations[-2] + durations[-1]]
    return [
        _averages(_unpack(integral / duration, grid.modes), duration, grid.axis, viscosity)
        for integral, duration in zip(integrals, durations, strict=True)
    ]


def _unpack(sample: np.ndarray, modes: tuple[int, int, int]) -> dict[str, np.ndarray]:
    layout = sample_layout(modes)
    parts = np.split(sample, np.cumsum([math.prod(shape) for shape in layout.values()])[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(layout.items(), parts, strict=True)}


def _averages(parts: dict[str, np.ndarray], duration: float, axis: Axis, viscosity: float) -> Averages:
    """Add the plane mean's variation in time to the fluctuations, and take every profile from wall to wall."""
    mean_u, stress, unsteadiness = parts["mean"][0], parts["subgrid_stress"], parts["mean_squared"]
    unsteadiness[0] = np.maximum(unsteadiness[0] - mean_u**2, 0)  # the means of v and w are zero by symmetry
    for name in ("spectrum_x", "spectrum_z"):
        parts[name][..., 0] += unsteadiness
    spectrum_x, spectrum_z = (axis.velocity_to_heights @ parts[name] for name in ("spectrum_x", "spectrum_z"))
    uu, vv, ww = spectrum_x.sum(-1)
    return Averages(
        duration=duration,
        bulk_velocity=float(axis.weights @ mean_u),
        wall_shear_stress=wall_shear_stress(axis, viscosity, mean_u, stress[XY], parts["obstacle_slope"].item()),
        mean_u=axis.velocity_to_heights @ mean_u,
        mean_shear=axis.to_heights @ (axis.derivative @ mean_u),
        uu=uu,
        vv=vv,
        ww=ww,
        uv=axis.velocity_to_heights @ parts["uv"],
        subgrid_stress=stress @ axis.to_heights.T,
        spectrum_x=spectrum_x,
        spectrum_z=spectrum_z,
    )
