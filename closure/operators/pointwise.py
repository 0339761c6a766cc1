"""Maps of the channels at each point. Fields are [experts, batch, channels, *shape], and each expert has its own."""

import math
from collections.abc import Sequence
from itertools import pairwise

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

    def forward(self, field: Tensor, plus: Tensor | None = None) -> Tensor:
        """A field with one entry on its first axis is given to every expert. `plus` is added."""
        experts, outputs, inputs = self.weight.shape
        batch, shape = field.shape[1], field.shape[3:]
        weight = self.weight[:, None].expand(-1, batch, -1, -1).flatten(0, 1)
        start = self.bias[:, None, :, None].expand(-1, batch, -1, -1).flatten(0, 1)
        columns = field.expand(experts, *field.shape[1:]).reshape(experts * batch, inputs, -1)
        if plus is None:
            result = torch.baddbmm(start, weight, columns)
        else:
            result = (plus.reshape(experts * batch, outputs, -1) + start).baddbmm_(weight, columns)
        return result.view(experts, batch, outputs, *shape)

    @torch.no_grad()
    def zero(self) -> None:
        self.weight.zero_()
        self.bias.zero_()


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
