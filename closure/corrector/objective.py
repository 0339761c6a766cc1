"""The negative evidence lower bound per value, on windows of several steps."""

import math
from collections import deque
from functools import partial
from itertools import islice

import torch
from torch import Tensor

from eddywall.closure.corrector.network import CorrectorNetwork, Model
from eddywall.closure.corrector.series import Series
from eddywall.closure.corrector.stepping import forecast
from eddywall.closure.operators.spectral import held_multipliers
from eddywall.closure.variational import MeanField
from eddywall.solver.fourier import to_grid, to_modes

MIRROR_IMAGES = 4


def log_density(error: Tensor, sigma: Tensor) -> Tensor:
    return -(error / sigma).square() / 2 - sigma.log() - math.log(2 * math.pi) / 2


def mirrored(values: Tensor, image: int) -> Tensor:
    """A velocity [3, ..., y, z, x], reflected in y if `image` is odd, and in z if it is 2 or 3."""
    in_z, in_y = divmod(image, 2)
    signs = values.new_tensor([1, (-1) ** in_y, (-1) ** in_z]).view(3, *[1] * (values.ndim - 1))
    return signs * values.flip([-3] * in_y + [-2] * in_z)


class Objective:
    """A sample is a start in the training part, in one of the channel's mirror images.

    From there the model first runs up to `lead_in` steps without gradients, so that it meets its own errors.
    The next `window` steps are scored.
    """

    def __init__(self, series: Series, window: int, lead_in: int) -> None:
        self.series, self.window, self.lead_in = series, window, lead_in
        self.samples = MIRROR_IMAGES * len(series.starts("train", lead_in + window))

    def __call__(self, model: Model, samples: Tensor) -> Tensor:
        """The weights and the length of the lead-in are drawn once for the whole batch."""
        network = partial(model, model.draw()) if isinstance(model, MeanField) else model
        lead_in = int(torch.rand(()).square() * (self.lead_in + 1))
        frames = self._frames(samples.tolist(), [0, *range(lead_in + 1, lead_in + self.window + 1)])
        steps = forecast(network, self.series.solver, to_modes(frames[0]))
        with torch.no_grad(), held_multipliers(model):
            deque(islice(steps, lead_in), maxlen=0)
        with held_multipliers(model):
            means, sigmas = (torch.stack(each) for each in zip(*islice(steps, self.window), strict=True))
        loss = -log_density(means - frames[1:], sigmas).mean()
        return loss + model.kl() / self.series.training_values() if isinstance(model, MeanField) else loss

    def _frames(self, samples: list[int], steps: list[int]) -> Tensor:
        """[step, 3, sample, y, z, x]."""
        starts, images = zip(*(divmod(sample, MIRROR_IMAGES) for sample in samples), strict=True)
        numbers = [start + step * self.series.stride for start in starts for step in steps]
        windows = to_grid(self.series.frames("train", numbers)).chunk(len(samples), dim=1)
        return torch.stack([mirrored(*each) for each in zip(windows, images, strict=True)]).movedim((2, 0), (0, 2))


@torch.no_grad()
def fit_scales(network: CorrectorNetwork, series: Series) -> None:
    """Measure the size of the fluctuations, and of the bare solver's error in one step."""
    starts, axes = series.spread_starts("train", 1, 8), (1, 2, 3, 4)
    before, after = (series.frames("train", starts, step) for step in (0, 1))
    values, error = to_grid(after), to_grid(after - series.solver.step(before))
    if not error.norm() < (values - to_grid(before)).norm():
        raise ValueError(
            f"the bare solver's step of {series.discretisation.dt:g} ends further from the next frame than it began: "
            "use frames that are closer in time, or more Euler sub-steps"
        )
    for scale, field in ((network.fluctuation_scale, values), (network.step_scale, error)):
        scale.copy_((field - field.mean((-2, -1), keepdim=True)).square().mean(axes).sqrt().view_as(scale))
