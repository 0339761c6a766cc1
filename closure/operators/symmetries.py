"""Mirrors and exchanges of axes that turn each pair of scalar fields into further true pairs."""

import math
from collections.abc import Sequence
from itertools import permutations
from typing import Literal

import torch
from torch import Tensor, nn

from eddywall.closure.operators.architecture import Checked, Natural
from eddywall.closure.operators.network import NeuralOperator


class Symmetries(Checked):
    mirror: tuple[Natural, ...] = ()  # axes
    grid: Literal["centred", "periodic"] = "centred"  # a mirror takes point i of n to n - 1 - i, or to -i modulo n
    swap: tuple[Natural, ...] = ()  # axes that can take each other's place
    average: bool = False  # predict the mean over all the images

    def orders(self, shape: Sequence[int], mask: Tensor | None = None) -> Tensor:
        """[symmetries, points]: the points of a flattened field in the order of each image, the identity first."""
        for name, axes in (("mirror", self.mirror), ("swap", self.swap)):
            if len(set(axes) & set(range(len(shape)))) < len(axes):
                raise ValueError(f"symmetries.{name}: name each axis once, from 0 to {len(shape) - 1}")
        if len({shape[axis] for axis in self.swap}) > 1:
            raise ValueError(f"symmetries.swap: those axes of the grid {list(shape)} differ in length")
        points = torch.arange(math.prod(shape)).view(*shape)
        images = [points.movedim(self.swap, order) for order in permutations(self.swap)]
        for axis in self.mirror:
            images += [image.flip(axis).roll(int(self.grid == "periodic"), axis) for image in images]
        orders = torch.stack(images).flatten(1)
        if mask is not None and (mask.flatten()[orders] != mask.flatten()).any():
            raise ValueError("symmetries: the mask does not have them")
        return orders


class SymmetricOperator(nn.Module):
    """The mean of `operator` over the images of its input, each turned back. It has the symmetries exactly."""

    def __init__(self, operator: NeuralOperator, symmetries: Symmetries) -> None:
        super().__init__()
        self.operator, self.symmetries, self.architecture = operator, symmetries, operator.architecture

    def forward(self, inputs: Tensor) -> Tensor:
        orders = self.symmetries.orders(inputs.shape[2:]).to(inputs.device)
        images = [
            self.operator(inputs.flatten(2)[..., order].view_as(inputs)).flatten(2)[..., order.argsort()]
            for order in orders
        ]
        return torch.stack(images).mean(0).unflatten(2, inputs.shape[2:])
