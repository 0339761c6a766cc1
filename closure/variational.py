"""Mean-field variational inference: an independent Gaussian for every weight of a network.

Spectral weights are stored as real pairs, so a complex weight has one Gaussian for each of its two parts.
"""

import copy
import math
from typing import Any

import torch
from torch import Tensor

PRIOR_SIGMA, FIRST_SIGMA = 0.2, 1e-3


class MeanField[Network: torch.nn.Module](torch.nn.Module):
    """The posterior N(mean, sigma^2), under the prior N(0, prior_sigma^2). `network` holds the means."""

    def __init__(self, network: Network, *, prior_sigma: float = PRIOR_SIGMA, first_sigma: float = FIRST_SIGMA) -> None:
        super().__init__()
        self.network, self.prior_sigma = network, prior_sigma
        self.log_sigmas = torch.nn.ParameterList(
            torch.full_like(mean, math.log(first_sigma)) for mean in self.means().values()
        )

    def means(self) -> dict[str, Tensor]:
        return {name: each for name, each in self.network.named_parameters() if each.requires_grad}

    def kl(self) -> Tensor:
        """The divergence of the posterior from the prior, summed over the weights."""
        total = self.log_sigmas[0].new_zeros(())
        for mean, log_sigma in zip(self.means().values(), self.log_sigmas, strict=True):
            log_ratio = log_sigma - math.log(self.prior_sigma)
            total = total + (((2 * log_ratio).exp() + (mean / self.prior_sigma).square() - 1) / 2 - log_ratio).sum()
        return total

    def draw(self, generator: torch.Generator | None = None) -> dict[str, Tensor]:
        """One set of weights, differentiable in the means and sigmas. A generator gives the same on any device."""
        return {
            name: mean + log_sigma.exp() * _noise(mean, generator)
            for (name, mean), log_sigma in zip(self.means().items(), self.log_sigmas, strict=True)
        }

    def forward(self, weights: dict[str, Tensor], *inputs: Any) -> Any:
        """The network's output under drawn `weights`."""
        return torch.func.functional_call(self.network, weights, inputs)

    @torch.no_grad()
    def member(self, seed: int) -> Network:
        """A copy of the network that holds one draw."""
        member = copy.deepcopy(self.network)
        member.load_state_dict(self.draw(torch.Generator().manual_seed(seed)), strict=False)
        return member


def _noise(like: Tensor, generator: torch.Generator | None) -> Tensor:
    if generator is None:
        return torch.randn_like(like)
    return torch.randn(like.shape, generator=generator, device=generator.device, dtype=torch.float32).to(like)
