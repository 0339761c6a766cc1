"""What a corrector does far from its training windows: in a long free run, and on unseen kinds of field."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from eddywall.closure.corrector.bare_solver import BareSolver
from eddywall.closure.corrector.network import CorrectorNetwork
from eddywall.closure.corrector.series import Series
from eddywall.closure.corrector.stepping import correct, forecast
from eddywall.closure.operators.spectral import held_multipliers
from eddywall.solver.fourier import to_grid, to_modes

PROFILES = ("mean_u", "uu", "vv", "ww", "uv")
DATA_FRAMES = 200


def profiles(values: Tensor) -> Tensor:
    """The `PROFILES` of a velocity [3, y, z, x], as [5, y]."""
    mean = values.mean((-2, -1), keepdim=True)
    u, v, w = values - mean
    return torch.stack([values[0], u * u, v * v, w * w, u * v]).mean((-2, -1))


def folded(rows: np.ndarray) -> np.ndarray:
    """The mean of `PROFILES` [5, y] and their mirror images."""
    return (rows + rows[:, ::-1] * np.array([1, 1, 1, 1, -1])[:, None]) / 2


def data_profiles(series: Series) -> Tensor:
    """Of frames spread over the training part: [frame, 5, y]."""
    starts = series.spread_starts("train", 1, DATA_FRAMES)
    return torch.stack([profiles(to_grid(series.frames("train", [start])[:, 0])) for start in starts])


@torch.no_grad()
def free_run_profiles(network: CorrectorNetwork, solver: BareSolver, start: Tensor, steps: int) -> Tensor:
    """After each step, without noise: [step, 5, y]."""
    with held_multipliers(network):
        return torch.stack([profiles(mean) for mean, _ in islice(forecast(network, solver, start), steps)])


def unseen_inputs(solver: BareSolver, frames: Tensor) -> dict[str, Tensor]:
    """`frames`, and fields that have their mean profiles but other fluctuations."""
    values = to_grid(frames)
    mean = values.mean((-2, -1), keepdim=True)
    eddies = values - mean
    white = torch.randn(values.shape, generator=torch.Generator().manual_seed(0)).to(values)
    noise = to_grid(solver.constrain(to_modes(mean + white * eddies.std((-2, -1), keepdim=True))))
    noise -= noise.mean((-2, -1), keepdim=True)
    fluctuations = {"as in the data": eddies, "twice as strong": 2 * eddies, "four times as strong": 4 * eddies}
    fluctuations["noise of equal energy"] = noise * (eddies.norm() / noise.norm())
    return {name: to_modes(mean + each) for name, each in fluctuations.items()}


@torch.no_grad()
def spreads(members: Sequence[CorrectorNetwork], series: Series, start: Tensor) -> dict[str, float]:
    """After one step from `start`: the rms spread between the members' means, and their rms sigma."""
    stepped, fluid = series.solver.step(start), series.discretisation.fluid
    means, sigmas = zip(*(correct(each, series.solver, stepped) for each in members), strict=True)
    variances = {"spread": to_grid(torch.stack(means)).var(0), "sigma": torch.stack(sigmas).square()}
    return {name: float(each[..., fluid, :, :].mean().sqrt()) for name, each in variances.items()}
