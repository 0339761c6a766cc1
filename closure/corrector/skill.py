"""How well forecasts match the frames that follow their start. Every score is over the cells between the walls."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import NormalDist

import torch
from torch import Tensor

from eddywall.closure.corrector.network import CorrectorNetwork
from eddywall.closure.corrector.objective import log_density
from eddywall.closure.corrector.series import Part, Series
from eddywall.closure.corrector.stepping import forecast
from eddywall.closure.operators.spectral import held_multipliers
from eddywall.solver.fourier import to_grid

type Curves = dict[str, list[float]]  # each score after 1, 2, ... steps

REFERENCES = ("persistence", "frozen-advection", "bare-solver")
INTERVAL = NormalDist().inv_cdf(0.95)  # half a 90 % interval, in standard deviations


def fluctuation_r2(predicted: Tensor, true: Tensor) -> Tensor:
    """1 - squared error / the truth's variance in each plane, averaged over the components of [3, start, y, z, x].

    The true mean profile, with no fluctuations, scores 0.
    """
    error, variance = (predicted - true).square().mean((1, 2, 3, 4)), true.var((3, 4), correction=0).mean((1, 2))
    return 1 - (error / variance).mean()


class Forecasts:
    """Forecasts of `steps` from up to `starts` evenly spread frames of one part."""

    def __init__(self, series: Series, part: Part, starts: int, steps: int) -> None:
        self.series, self.part, self.steps = series, part, steps
        self.starts, self.fluid = series.spread_starts(part, steps, starts), series.discretisation.fluid

    def first(self) -> Tensor:
        return self.series.frames(self.part, self.starts)

    @torch.no_grad()
    def sigma_factors(self, network: CorrectorNetwork) -> Tensor:
        """What makes the rms of error / sigma 1 at each step, component and wall distance: [step, 3, y]."""
        pairs = zip(self._truths(), self._frozen(network), strict=False)
        squares = torch.stack([((mean - true) / sigma).square().mean((1, 3, 4)) for true, (mean, sigma) in pairs])
        return ((squares + squares.flip(-1)) / 2).sqrt()

    @torch.no_grad()
    def scores(self, members: Sequence[CorrectorNetwork], factors: Tensor | None = None) -> Curves:
        """Those of one member, averaged over all. With sigma's `factors`, also the ensemble's coverage."""
        curves, fluid = defaultdict(list), (..., self.fluid, slice(None), slice(None))
        for step, (whole, *states) in enumerate(zip(self._truths(), *map(self._frozen, members), strict=False)):
            true, (means, sigmas) = whole[fluid], (torch.stack(each)[fluid] for each in zip(*states, strict=True))
            scores = _accuracy(means, true)
            if factors is not None:
                calibrated = sigmas * factors[step, :, None, :, None, None][fluid]
                scores["log_likelihood"] = log_density(means - true, calibrated).mean()
                scores["coverage"] = _coverage(means, calibrated, true)
                scores["uncalibrated_coverage"] = _coverage(means, sigmas, true)
            for name, score in scores.items():
                curves[name].append(float(score))
        return dict(curves)

    @torch.no_grad()
    def reference_scores(self, name: str) -> Curves:
        """Of one of `REFERENCES`."""
        rows = [
            _accuracy(to_grid(velocity)[None, :, :, self.fluid], true[:, :, self.fluid])
            for true, velocity in zip(self._truths(), self._unlearned(name), strict=False)
        ]
        return {score: [float(row[score]) for row in rows] for score in rows[0]}

    def _truths(self) -> Iterator[Tensor]:
        return (to_grid(self.series.frames(self.part, self.starts, step + 1)) for step in range(self.steps))

    def _frozen(self, network: CorrectorNetwork) -> Iterator[tuple[Tensor, Tensor]]:
        with held_multipliers(network):
            yield from forecast(network, self.series.solver, self.first())

    def _unlearned(self, name: str) -> Iterator[Tensor]:
        """The grid travels, so a field that stays on it is advected, and one that persists falls behind."""
        velocity, solver, setting = self.first(), self.series.solver, self.series.discretisation
        lag = torch.exp(1j * solver.grid.kx * setting.frame_velocity * setting.dt)
        while True:
            if name != "frozen-advection":
                velocity = velocity * lag if name == "persistence" else solver.step(velocity)
            yield velocity


def _accuracy(means: Tensor, true: Tensor) -> dict[str, Tensor]:
    return {
        "r2": torch.stack([fluctuation_r2(each, true) for each in means]).mean(),
        "mae": (means - true).abs().mean(),
    }


def _coverage(means: Tensor, sigmas: Tensor, true: Tensor) -> Tensor:
    """The share of values in the 90 % interval of a Gaussian with the ensemble's mean and variance."""
    centre = means.mean(0)
    deviation = ((means - centre).square() + sigmas.square()).mean(0).sqrt()
    return ((true - centre).abs() <= INTERVAL * deviation).float().mean()
