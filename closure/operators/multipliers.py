"""The Fourier multiplier g(k), as a table [real and imaginary part, modes, experts, inputs, outputs].

A diagonal multiplier has one row in place of `inputs`.
"""

import math
from functools import cache
from typing import cast

import torch
from torch import Tensor, nn

from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.pointwise import Pointwise, perceptron
from eddywall.closure.operators.transforms import wavenumbers


class TensorMultiplier(nn.Module):
    """Free weights for each wavenumber."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.stored, rows = wavenumbers(architecture.modes), _rows(architecture)
        # The first axis is long, since FSDP divides that one.
        size = 2 * math.prod(map(len, self.stored)), architecture.experts, rows, architecture.width
        self.weight = nn.Parameter(torch.randn(size) / math.sqrt(2 * rows))

    def forward(self, modes: tuple[int, ...]) -> Tensor:
        table = self.weight.unflatten(0, (2, *map(len, self.stored)))
        for axis, (kept, stored) in enumerate(zip(wavenumbers(modes), self.stored, strict=True), start=1):
            if kept != stored:
                table = table.narrow(axis, kept.start - stored.start, len(kept))
        return table.flatten(1, len(modes))

    @torch.no_grad()
    def zero(self) -> None:
        self.weight.zero_()


class NetworkMultiplier(nn.Module):
    """g(k) = (f(k) + conj f(-k)) / 2 for a perceptron f, so that g(-k) = conj g(k)."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.modes, self.size = architecture.modes, (_rows(architecture), architecture.width)
        hidden = [architecture.multiplier_width] * architecture.multiplier_depth
        self.network = perceptron(len(self.modes) + 1, hidden, 2 * math.prod(self.size), architecture.experts)

    def forward(self, modes: tuple[int, ...]) -> Tensor:
        """The last layer is linear, so the even and odd parts are taken before it, where they are small."""
        *layers, last = cast(list[Pointwise], self.network)
        hidden = _features(modes, self.modes, last.bias.dtype, last.bias.device)
        for layer in layers:
            hidden = layer(hidden)
        at_k, at_minus_k = nn.functional.pad(hidden, (0, 0, 0, 1), value=1.0).unbind(1)  # the ones take the bias
        parts = torch.stack([at_k + at_minus_k, at_k - at_minus_k]) / (2 * math.sqrt(self.size[0]))
        weights = torch.cat([last.weight, last.bias[..., None]], dim=-1).unflatten(1, (2, -1))
        return (parts.mT @ weights.permute(1, 0, 3, 2)).transpose(1, 2).contiguous().unflatten(-1, self.size)

    def zero(self) -> None:
        cast(Pointwise, self.network[-1]).zero()


def _rows(architecture: Architecture) -> int:
    return 1 if architecture.diagonal else architecture.width


@cache
@torch.inference_mode(False)
def _features(modes: tuple[int, ...], most: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """[1, k and -k, features, modes]. log |k| lets the network tell the lowest wavenumbers apart."""
    axes = [torch.tensor(kept, dtype=torch.float64) for kept in wavenumbers(modes)]
    k = torch.stack(torch.meshgrid(axes, indexing="ij")).flatten(1)
    scaled, size = 2 * k / torch.tensor(most)[:, None], k.norm(dim=0, keepdim=True).log1p() - 1
    return torch.stack([torch.cat([scaled, size]), torch.cat([-scaled, size])])[None].to(device, dtype)
