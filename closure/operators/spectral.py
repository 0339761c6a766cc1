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
    """Of matrices [real and imaginary part, count, rows, columns], without a copy of either."""

    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.save_for_backward(left, right)
        return _product(left, right, 1, 1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        left, right = context.saved_tensors
        return _product(gradient, right.mT, 1, -1), _product(left.mT, gradient, -1, 1)


def _product(left: Tensor, right: Tensor, left_sign: int, right_sign: int) -> Tensor:
    """A sign of -1 conjugates that factor."""
    (a, b), (c, d) = left, right
    result = left.new_empty(*left.shape[:-1], right.shape[-1])
    torch.bmm(a, c, out=result[0]).baddbmm_(b, d, alpha=-left_sign * right_sign)
    torch.bmm(a, d, out=result[1]).baddbmm_(b, c, beta=right_sign, alpha=left_sign)
    return result
