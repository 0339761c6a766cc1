"""What a corrector does far from its training windows: in a long free run, and on fields of unseen strength."""

from collections.abc import Sequence
from itertools import islice

import torch
from torch import Tensor

from eddywall.closure.corrector.bare_solver import BareSolver
from eddywall.closure.corrector.network import CorrectorNetwork
from eddywall.closure.corrector.series import Series
from eddywall.closure.corrector.stepping import correct, forecast
from eddywall.closure.operators.spectral import held_multipliers
from eddywall.solver.fourier import to_grid

PROFILES = ("mean_u", "uu", "vv", "ww", "uv")
DATA_FRAMES = 200


def profiles(values: Tensor) -> Tensor:
    """The `PROFILES` of a velocity [3, y, z, x], as [5, y]."""
    mean = values.mean((-2, -1), keepdim=True)
    u, v, w = values - mean
    return torch.stack([values[0], u * u, v * v, w * w, u * v]).mean((-2, -1))


def data_profiles(series: Series) -> Tensor:
    """Of frames spread over the training part: [frame, 5, y]."""
    starts = series.spread_starts("train", 1, DATA_FRAMES)
    return torch.stack([profiles(to_grid(series.frames("train", [start])[:, 0])) for start in starts])


@torch.no_grad()
def free_run_profiles(network: CorrectorNetwork, solver: BareSolver, start: Tensor, steps: int) -> Tensor:
    """After each step, without noise: [step, 5, y]."""
    with held_multipliers(network):
        return torch.stack([profiles(mean) for mean, _ in islice(forecast(network, solver, start), steps)])


@torch.no_grad()
def spreads(members: Sequence[CorrectorNetwork], series: Series, start: Tensor, amplitude: float) -> dict[str, float]:
    """One step from `start` with its fluctuations times `amplitude`: the rms spread of the members, and their sigma."""
    scaled = amplitude * start
    scaled[..., 0, 0] = start[..., 0, 0]
    stepped, fluid = series.solver.step(scaled), series.discretisation.fluid
    means, sigmas = zip(*(correct(each, series.solver, stepped) for each in members), strict=True)
    variances = {"spread": to_grid(torch.stack(means)).var(0), "sigma": torch.stack(sigmas).square()}
    return {name: float(each[..., fluid, :, :].mean().sqrt()) for name, each in variances.items()}
