"""What the optimiser moves: a closure's weights themselves, or a Gaussian posterior over them."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from eddywall.closure.variational import MeanField
from eddywall.solver.closure import Closure

# log sigma must travel much further than a weight.
SIGMA_PACE, FIRST_SHARE_OF_PRIOR = 25.0, 0.3


class PointEstimate:
    def __init__(self, closure: Closure) -> None:
        self.closure = closure

    def groups(self) -> list[dict[str, Any]]:
        """For the optimiser."""
        return [{"params": self.closure.trainable()}]

    def tensors(self) -> dict[str, Tensor]:
        """What a checkpoint needs besides the closure."""
        return {}

    def log_sigmas(self) -> dict[str, Tensor]:
        return {}

    def draw(self, seed: int) -> None:
        """Give the closure the weights for the next window."""

    def take_gradient(self, gradients: Sequence[Tensor], total_weight: float) -> dict[str, float]:
        """Set the gradient of what is optimised from that of the closure's weights. Returns figures for the log."""
        for parameter, gradient in zip(self.closure.trainable(), gradients, strict=True):
            parameter.grad = gradient
        return {}

    def settle(self) -> None:
        """Give the closure its best single weights."""


class Posterior(PointEstimate):
    """Minimises the negative ELBO, with the flows' loss as the negative log-likelihood.

    The prior is centred on the starting weights, since a closure whose weights are all zero is no neutral guess.
    """

    def __init__(self, closure: Closure, prior_sigma: float) -> None:
        super().__init__(closure)
        first_sigma = FIRST_SHARE_OF_PRIOR * prior_sigma
        self.field = MeanField(copy.deepcopy(closure), prior_sigma=prior_sigma, first_sigma=first_sigma)
        self.prior_means = [each.detach().clone() for each in closure.trainable()]
        self._drawn: list[Tensor] = []

    def groups(self) -> list[dict[str, Any]]:
        return [
            {"params": list(self.field.means().values()), "weight_decay": 0.0},
            {"params": list(self.field.log_sigmas), "weight_decay": 0.0, "pace": SIGMA_PACE, "rotates": False},
        ]

    def tensors(self) -> dict[str, Tensor]:
        return self.field.state_dict(prefix="posterior.")

    def log_sigmas(self) -> dict[str, Tensor]:
        return dict(zip(self.field.means(), self.field.log_sigmas, strict=True))

    def draw(self, seed: int) -> None:
        self._drawn = list(self.field.draw(torch.Generator().manual_seed(seed)).values())
        self._assign(self._drawn)

    def take_gradient(self, gradients: Sequence[Tensor], total_weight: float) -> dict[str, float]:
        self.field.zero_grad()
        kl = self.field.kl(self.prior_means)
        torch.autograd.backward([*self._drawn, kl], [*gradients, torch.full_like(kl, 1 / total_weight)])
        return {"kl": kl.item()}

    def settle(self) -> None:
        self._assign(list(self.field.means().values()))

    @torch.no_grad()
    def _assign(self, weights: Sequence[Tensor]) -> None:
        """In place, as a CUDA graph needs."""
        for parameter, values in zip(self.closure.trainable(), weights, strict=True):
            parameter.copy_(values)
