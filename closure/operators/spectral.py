"""The spectral layer: K v = F^-1 (g F v), on fields [experts, batch, channels, *shape]."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.multipliers import NetworkMultiplier, TensorMultiplier
from eddywall.closure.operators.transforms import transform_for


class Spectral(nn.Module):
    """It takes any grid, and keeps the wavenumbers that both the grid and `architecture.modes` have."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.modes, self.diagonal = architecture.modes, architecture.diagonal
        self.multiplier = (TensorMultiplier if architecture.multiplier == "tensor" else NetworkMultiplier)(architecture)
        self.held: dict[tuple[int, ...], Tensor] | None = None

    def forward(self, field: Tensor) -> Tensor:
        shape = tuple(field.shape[3:])
        modes = tuple(map(min, self.modes, shape, strict=True))
        transform = transform_for(shape, modes, field.dtype, field.device)
        tables = {} if self.held is None else self.held
        if modes not in tables:
            tables[modes] = self.multiplier(modes)
        spectrum, table = transform.forward(field), tables[modes]
        if self.diagonal:
            (a, b), (c, d) = spectrum, table
            return transform.inverse(torch.stack([a * c - b * d, a * d + b * c]))
        return transform.inverse(_ComplexProduct.apply(spectrum.flatten(1, 2), table.flatten(1, 2)).view_as(spectrum))


@contextmanager
def held_multipliers(network: nn.Module) -> Iterator[None]:
    """Evaluate each multiplier once for all the calls of a rollout. The weights must stay the same meanwhile."""
    layers = [each for each in network.modules() if isinstance(each, Spectral)]
    for layer in layers:
        layer.held = {}
    try:
        yield
    finally:
        for layer in layers:
            layer.held = None


class _ComplexProduct(torch.autograd.Function):
    """Of spectra and weights, both [real and imaginary part, count, rows, columns].

    The weights are the larger, so they are read once and never copied.
    """

    @staticmethod
    def forward(context: Any, spectra: Tensor, weights: Tensor) -> Tensor:
        real, imaginary = spectra
        plain, times_i = torch.cat([real, imaginary], 1), torch.cat([-imaginary, real], 1)
        context.save_for_backward(plain, weights)
        return _parts_first(torch.bmm(plain, weights[0]).baddbmm_(times_i, weights[1]))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        (spectra, weights), (real, imaginary) = context.saved_tensors, gradient
        plain, over_i = torch.cat([real, imaginary], 1), torch.cat([imaginary, -real], 1)
        of_weights = weights.new_empty(weights.shape)
        torch.bmm(spectra.mT, plain, out=of_weights[0])
        torch.bmm(spectra.mT, over_i, out=of_weights[1])
        return _parts_first(torch.bmm(plain, weights[0].mT).baddbmm_(over_i, weights[1].mT)), of_weights


def _parts_first(stacked: Tensor) -> Tensor:
    return stacked.unflatten(1, (2, -1)).transpose(0, 1).contiguous()
