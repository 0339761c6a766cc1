"""Mirrors and exchanges of axes that turn each pair of scalar fields into further true pairs."""

import math
import operator
from collections.abc import Sequence
from itertools import permutations
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from eddywall.closure.checked import Checked, Natural
from eddywall.closure.operators.network import NeuralOperator


class Symmetries(Checked):
    mirror: tuple[Natural, ...] = ()  # axes
    grid: Literal["centred", "periodic"] = "centred"  # a mirror takes point i of n to n - 1 - i, or to -i modulo n
    swap: tuple[Natural, ...] = ()  # axes that can take each other's place
    average: bool = False  # predict the mean over all the images
    approximate: bool = Field(default=False, exclude_if=operator.not_)  # the network is told which axes are mirrored

    def labels(self) -> Tensor:
        """[symmetries, labels]: the further input channels of each image, 1 for an axis that it has reversed."""
        count = math.factorial(len(self.swap))
        mirrors = torch.arange(count * 2 ** len(self.mirror)) // count
        return mirrors[:, None] // 2 ** torch.arange(len(self.mirror) * self.approximate) % 2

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


def reordered(fields: Tensor, orders: Tensor) -> Tensor:
    """The images of `fields` [batch, channels, *shape] under `orders` [batch or 1, points]."""
    return fields.flatten(2).take_along_dim(orders[:, None], dim=2).view_as(fields)


def labelled(fields: Tensor, labels: Tensor) -> Tensor:
    """`fields` with a uniform channel for each of `labels` [batch or 1, labels]."""
    uniform = labels.to(fields)[..., *[None] * (fields.ndim - 2)]
    return torch.cat([fields, uniform.expand(len(fields), -1, *fields.shape[2:])], dim=1)


class SymmetricOperator(nn.Module):
    """`network` on its input as it stands, or with `average` the mean over all the images, each turned back."""

    def __init__(self, network: NeuralOperator, symmetries: Symmetries) -> None:
        super().__init__()
        self.operator, self.symmetries, self.architecture = network, symmetries, network.architecture

    def forward(self, inputs: Tensor) -> Tensor:
        orders, labels = self.symmetries.orders(inputs.shape[2:]).to(inputs.device), self.symmetries.labels()
        if inputs.shape[1] != (channels := self.architecture.in_channels - labels.shape[1]):
            raise ValueError(f"inputs: the operator takes {channels} channels, not {inputs.shape[1]}")
        images = [
            reordered(self.operator(labelled(reordered(inputs, orders[[image]]), labels[[image]])), undone[None])
            for image, undone in enumerate(orders[: None if self.symmetries.average else 1].argsort())
        ]
        return torch.stack(images).mean(0)
