"""Mean-field variational inference: an independent Gaussian for every weight of a network.

Spectral weights are stored as real pairs, so a complex weight has one Gaussian for each of its two parts.
"""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

PRIOR_SIGMA, FIRST_SIGMA = 0.2, 1e-3


class MeanField[Network: torch.nn.Module](torch.nn.Module):
    """The posterior N(mean, sigma^2), whose means `network` holds. The prior is centred on zero by default."""

    def __init__(self, network: Network, *, prior_sigma: float = PRIOR_SIGMA, first_sigma: float = FIRST_SIGMA) -> None:
        super().__init__()
        self.network, self.prior_sigma = network, prior_sigma
        self.log_sigmas = torch.nn.ParameterList(
            torch.full_like(mean, math.log(first_sigma)) for mean in self.means().values()
        )

    def means(self) -> dict[str, Tensor]:
        return {name: each for name, each in self.network.named_parameters() if each.requires_grad}

    def kl(self, prior_means: Sequence[Tensor] | None = None) -> Tensor:
        """The divergence of the posterior from the prior, summed over the weights."""
        offsets = _flat(self.means().values()) - (0 if prior_means is None else _flat(prior_means))
        log_ratios = _flat(self.log_sigmas) - math.log(self.prior_sigma)
        return (((2 * log_ratios).exp() + (offsets / self.prior_sigma).square() - 1) / 2 - log_ratios).sum()

    def draw(self, generator: torch.Generator | None = None) -> dict[str, Tensor]:
        """One set of weights, differentiable in the means and sigmas. A generator gives the same on any device."""
        means = self.means()
        return draw_weights(means, dict(zip(means, self.log_sigmas, strict=True)), generator)

    def forward(self, weights: dict[str, Tensor], *inputs: Any) -> Any:
        """The network's output under drawn `weights`."""
        return torch.func.functional_call(self.network, weights, inputs)

    @torch.no_grad()
    def member(self, seed: int) -> Network:
        """A copy of the network that holds one draw."""
        member = copy.deepcopy(self.network)
        member.load_state_dict(self.draw(torch.Generator().manual_seed(seed)), strict=False)
        return member


def draw_weights(
    means: Mapping[str, Tensor], log_sigmas: Mapping[str, Tensor], generator: torch.Generator | None
) -> dict[str, Tensor]:
    return {name: means[name] + each.exp() * _noise(each, generator) for name, each in log_sigmas.items()}


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([each.flatten() for each in tensors])


def _noise(like: Tensor, generator: torch.Generator | None) -> Tensor:
    if generator is None:
        return torch.randn_like(like)
    return torch.randn(like.shape, generator=generator, device=generator.device, dtype=torch.float32).to(like)
