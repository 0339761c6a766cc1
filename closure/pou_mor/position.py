"""Where a plane lies, relative to the wall, the viscous length and the grid. It is the same in both halves."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from eddywall.solver.grid import Grid

FEATURES = 6


class Position(NamedTuple):
    """Lengths are [..., y, 1]."""

    features: Tensor  # [..., y, FEATURES]: of order one, and bounded so that the networks never extrapolate far
    width: Tensor  # sqrt(dx dz)
    height: Tensor  # the wall distance, levelling off at `width`
    width_plus: Tensor


def locate(grid: Grid, planes: slice, wall_unit: Tensor) -> Position:
    """The position of `planes`, given the viscous length [..., 1, 1, 1]."""
    y, dy, dx, dz, wall_unit = (each[..., 0] for each in (grid.y[planes], grid.dy[planes], grid.dx, grid.dz, wall_unit))
    nx, _, nz = grid.modes
    dx, dz = dx * (nx / (nx - 1)), dz * (nz / (nz - 1))  # without Nyquist, the cut-off is half a mode lower
    distance = (1 - y * y) / 2  # from the nearer wall, but smooth across the centre
    width = (dx * dz).sqrt()
    closeness = distance / (distance + width)
    height = closeness * width
    features = (
        torch.log1p((distance / wall_unit).clamp_max(1200) / 5) / 1.5 - 1.7,
        4 * distance - 1,
        4 * closeness - 1.5,
        1.5 * torch.log((dx / wall_unit).clamp(35, 360) / 120),
        1.5 * torch.log((dz / wall_unit).clamp(18, 180) / 60),
        8 * dy / (dy + height + 5 * wall_unit) - 2.5,
    )
    return Position(
        torch.cat([each.expand_as(height) for each in features], dim=-1),
        width.expand_as(height),
        height,
        width / wall_unit,
    )


def perceptron(*widths: int) -> torch.nn.Sequential:
    """A small smooth network that starts at zero."""
    layers: list[torch.nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        hidden = torch.nn.Linear(inputs, outputs)
        torch.nn.init.normal_(hidden.weight, std=1.2 / inputs**0.5)
        torch.nn.init.normal_(hidden.bias, std=0.7)
        layers += [hidden, torch.nn.Tanh()]
    last = torch.nn.Linear(widths[-2], widths[-1])
    torch.nn.init.zeros_(last.weight)
    torch.nn.init.zeros_(last.bias)
    return torch.nn.Sequential(*layers, last)
