"""What a closure is: a map from the resolved flow on some x-z planes to the subgrid stress there.

A closure sees whole planes and never a neighbouring one, so it runs unchanged on any back end
and any number of ranks.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from eddywall.solver.fourier import to_grid
from eddywall.solver.grid import Grid

STRESS_COMPONENTS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))  # xx, yy, zz, xy, xz, yz


def symmetric_part(tensor: Tensor) -> Tensor:
    """The six `STRESS_COMPONENTS` of the symmetric part of a tensor [3, 3, ...]."""
    rows = [row.unbind() for row in tensor]
    return torch.stack([rows[i][j] if i == j else (rows[i][j] + rows[j][i]) / 2 for i, j in STRESS_COMPONENTS])


def contract(first: Tensor, second: Tensor) -> Tensor:
    """a_ij b_ij for two symmetric tensors [6, ...]."""
    normal, shear = (first * second).unflatten(0, (2, 3)).sum(1)
    return torch.add(normal, shear, alpha=2)


@dataclass(frozen=True)
class ResolvedFlow:
    """The flow on the `planes` of a grid. `_hat` fields are [..., y, kz, kx]; the others are [..., y, z, x]."""

    grid: Grid
    planes: slice
    velocity_hat: Tensor  # [3, ...]
    shear_hat: Tensor  # [3, ...]: the velocity's y derivative
    viscosity: Tensor
    friction_velocity: Tensor  # from the present mean shear at both walls

    @cached_property
    def y(self) -> Tensor:
        return self.grid.y[self.planes]

    @cached_property
    def dy(self) -> Tensor:
        return self.grid.dy[self.planes]

    @cached_property
    def wall_distance(self) -> Tensor:
        return 1 - self.y.abs()

    @cached_property
    def wall_unit(self) -> Tensor:
        """The viscous length nu / u_tau."""
        return self.viscosity / self.friction_velocity

    @cached_property
    def largest_k_squared(self) -> Tensor:
        """The largest squared wavenumber that each plane resolves."""
        return math.pi**2 * (self.grid.dx**-2 + self.dy**-2 + self.grid.dz**-2)

    @cached_property
    def gradient_hat(self) -> Tensor:
        """d u_i / d x_j: [3, 3, ...]."""
        return torch.stack(
            [1j * self.grid.kx * self.velocity_hat, self.shear_hat, 1j * self.grid.kz * self.velocity_hat], dim=1
        )

    @cached_property
    def gradient(self) -> Tensor:
        """d u_i / d x_j: [3, 3, ...]."""
        return to_grid(self.gradient_hat)

    @cached_property
    def strain_hat(self) -> Tensor:
        """S_ij: [6, ...]."""
        (u, v, w), (du, dv, dw) = self.velocity_hat, self.shear_hat
        ikx, ikz = 1j * self.grid.kx, 1j * self.grid.kz
        shears = ((0.5 * du).addcmul(ikx / 2, v), (ikz / 2 * u).addcmul(ikx / 2, w), (0.5 * dw).addcmul(ikz / 2, v))
        return torch.stack([ikx * u, dv, ikz * w, *shears])

    @cached_property
    def strain(self) -> Tensor:
        """S_ij: [6, ...]."""
        return to_grid(self.strain_hat)


class SubgridStress(NamedTuple):
    """A closure's answer. The force on the flow is minus the divergence of the stress."""

    stress_hat: Tensor  # [6, ..., y, kz, kx]
    damping_rate: Tensor  # [..., y, 1, 1]: the fastest rate at which the stress damps a mode; it limits dt


type StressModel = Callable[[ResolvedFlow], SubgridStress]


class Closure(torch.nn.Module):
    """Subclasses define `forward(flow: ResolvedFlow) -> SubgridStress`."""

    def trainable(self) -> list[torch.nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def prepare(self, grid: Grid) -> StressModel:
        """The model on one grid. Override it to build tables once rather than at every step."""
        return self
