"""Plane averages of one velocity field, straight from its Fourier coefficients. Runs and training share them."""

from typing import NamedTuple

import torch
from torch import Tensor

from eddywall.solver.fourier import multiplicity
from eddywall.solver.grid import Grid


class Moments(NamedTuple):
    """One rank's share: the sum over ranks is the whole. Fluctuations are about the present plane mean."""

    mean: Tensor  # [3, ..., y]
    uv: Tensor  # [..., y]
    spectrum_x: Tensor  # [3, ..., y, nx / 2]: one-sided energy per mode, which sums to the variance
    spectrum_z: Tensor  # [3, ..., y, nz / 2]
    obstacle_slope: Tensor  # [...]: see `Grid.obstacle_slope`


def plane_moments(grid: Grid, velocity: Tensor) -> Moments:
    """The moments of `velocity`, held as columns."""
    nx, _, nz = grid.modes
    is_fluctuation = (grid.column_kx != 0) | (grid.kz != 0)
    weight = multiplicity(grid.kx)[grid.kx_block] * is_fluctuation
    real, imaginary = torch.view_as_real(velocity).unbind(-1)
    energy = (real * real + imaginary * imaginary) * weight
    uv = ((real[0] * real[1] + imaginary[0] * imaginary[1]) * weight).sum((-2, -1))

    spectrum_x = torch.nn.functional.pad(energy.sum(-2), (grid.kx_block.start, nx // 2 - grid.kx_block.stop))
    two_sided = energy.sum(-1)
    spectrum_z = two_sided[..., : nz // 2] + torch.nn.functional.pad(two_sided[..., nz // 2 + 1 :].flip(-1), (1, 0))
    mean, obstacle_slope = (whole * grid.holds_mean for whole in (real[..., 0, 0], grid.obstacle_slope(velocity[0])))
    return Moments(mean, uv, spectrum_x, spectrum_z, obstacle_slope)
