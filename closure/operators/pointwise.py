"""Maps of the channels at each point. Fields are [experts, batch, channels, *shape], and each expert has its own."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

ACTIVATIONS = {"gelu": nn.GELU, "silu": nn.SiLU, "relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}


def activation(name: str, sharpness: float = 1.0) -> nn.Module:
    return nn.Softplus(sharpness) if name == "softplus" else ACTIVATIONS[name]()


class Pointwise(nn.Module):
    """W v + b."""

    def __init__(self, inputs: int, outputs: int, experts: int = 1, *, gain: float = 1.0) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(gain * torch.empty(experts, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(experts, outputs).uniform_(-bound, bound))

    def forward(self, field: Tensor, onto: Tensor | None = None) -> Tensor:
        """A field with one entry on its first axis is given to every expert. The result is added `onto` in place."""
        return _Affine.apply(onto, field.expand(len(self.weight), *field.shape[1:]), self.weight, self.bias)

    @torch.no_grad()
    def zero(self) -> None:
        self.weight.zero_()
        self.bias.zero_()


class _Affine(torch.autograd.Function):
    """Large fields cost what their passes through memory cost. Results are no views, so sums of them work in place."""

    @staticmethod
    def forward(context: Any, onto: Tensor | None, field: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        experts, batch, _, *shape = field.shape
        field, weights = field.contiguous(), weight[:, None].expand(-1, batch, -1, -1).flatten(0, 1)
        context.save_for_backward(field, weights)
        bias = bias.view(experts, 1, -1, *[1] * len(shape))
        if onto is None:
            result = field.new_empty(experts, batch, bias.shape[2], *shape).copy_(bias)
        else:
            context.mark_dirty(onto)
            result = onto.add_(bias)
        result.view(*weights.shape[:2], -1).baddbmm_(weights, _matrices(field))
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor, Tensor]:
        (field, weights), rows = context.saved_tensors, _matrices(gradient.contiguous())
        is_added, is_needed = context.needs_input_grad[:2]
        of_field = torch.empty_like(field) if is_needed else None
        if of_field is not None:
            torch.bmm(weights.mT, rows, out=_matrices(of_field))
        of_weight, of_bias = (
            each.unflatten(0, field.shape[:2]).sum(1) for each in (rows @ _matrices(field).mT, rows.sum(-1))
        )
        return gradient if is_added else None, of_field, of_weight, of_bias


def _matrices(field: Tensor) -> Tensor:
    return field.view(field.shape[0] * field.shape[1], field.shape[2], -1)


def perceptron(inputs: int, hidden: Sequence[int], outputs: int, experts: int = 1) -> nn.Sequential:
    """With SiLU between its layers, which start by keeping the signal's size."""
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *hidden]):
        layers += [Pointwise(before, after, experts, gain=math.sqrt(6)), nn.SiLU()]
    return nn.Sequential(*layers, Pointwise([inputs, *hidden][-1], outputs, experts))


def coordinates(shape: Sequence[int], axes: Sequence[int], kind: str, like: Tensor) -> Tensor:
    """[features, *shape], of size 1 on the other axes. Point i of n lies at i / n of the period.

    A plain coordinate runs from -1 to 1. A periodic one is a sine and a cosine.
    """
    lines = [
        (torch.arange(shape[axis], dtype=like.dtype, device=like.device) / shape[axis]).view(
            [-1 if other == axis else 1 for other in range(len(shape))]
        )
        for axis in axes
    ]
    shares = torch.stack(torch.broadcast_tensors(*lines))
    if kind == "plain":
        return 2 * shares - 1
    return torch.cat([torch.sin(2 * math.pi * shares), torch.cos(2 * math.pi * shares)])


def coordinate_count(axes: int, kind: str) -> int:
    return axes * {"none": 0, "plain": 1, "periodic": 2}[kind]
