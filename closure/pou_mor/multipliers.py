"""The experts' Fourier multipliers g(k): networks of the wavenumber as a share of the grid's cut-off."""

from typing import NamedTuple

import torch
from torch import Tensor

from eddywall.closure.pou_mor.position import perceptron
from eddywall.solver.fourier import multiplicity
from eddywall.solver.grid import Grid

# Each stress (xx, yy, zz, xy, xz, yz) takes one horizontal derivative of each of u, v and w: the one that gives it
# the right sign in the mirror z -> -z.
DERIVATIVES = ("xxxxzz", "xxxxzz", "zzzzxx")
INPUTS = 4  # u, v, w and the stress's own strain


class Tables(NamedTuple):
    """The multipliers on one grid, flat over (kz, kx, real and imaginary part)."""

    experts: Tensor  # [INPUTS * 6, expert, modes]
    filters: Tensor  # [9, modes]: g_0, on the strains and velocities that the pointwise networks see
    largest: Tensor  # [5 * 6, expert]: how strongly each multiplier can damp in x and z, then each viscosity in y
    average: Tensor  # [modes]: sums a product of coefficients to a plane mean
    small_scales: Tensor  # [modes]: the same, weighted by (k / cut-off)^2
    is_mean: Tensor  # [modes]
    kx: Tensor  # [modes]: as a share of the cut-off
    bregman: tuple[Tensor, ...] = ()  # one for each Bregman layer, in its own layout


class Features(NamedTuple):
    """Wavenumbers as shares of the cut-off, flat over (kz, kx)."""

    kx: Tensor
    kz: Tensor
    size: Tensor
    inputs: Tensor  # [modes, 3]: what a network sees


def wavenumber_features(grid: Grid) -> Features:
    nx, _, nz = grid.modes
    kz = torch.fft.fftfreq(nz, (nz - 1) / (2 * nz), dtype=grid.dtype, device=grid.device)[:, None]
    kx = torch.arange(nx // 2, dtype=grid.dtype, device=grid.device) * (2 / (nx - 1))
    kx, kz = (k.flatten() for k in torch.broadcast_tensors(kx, kz))
    size = torch.hypot(kx, kz)
    return Features(kx, kz, size, torch.stack([4 * kx - 2, 4 * kz.abs() - 2, 1.2 * torch.log(size + 0.05) + 1], dim=-1))


class Multipliers(torch.nn.Module):
    """They are real and even in kx and kz, so they keep spectra Hermitian and respect the mirror in z."""

    def __init__(self, experts: int, width: int) -> None:
        super().__init__()
        self.experts = perceptron(3, width, INPUTS * 6 * experts)
        self.filters = perceptron(3, width, 9)

    def forward(self, grid: Grid) -> Tables:
        kx, kz, size, inputs = wavenumber_features(grid)
        average = multiplicity(grid.kx).expand(grid.modes[2], -1).flatten()
        is_fluctuation = size > 0

        raw = self.experts(inputs).T.reshape(INPUTS * 6, -1, len(size))
        derivatives = torch.stack([kx if axis == "x" else kz for axis in "".join(DERIVATIVES)])
        couplings = 2 * torch.tanh(raw[:-6] / 2) * derivatives[:, None]
        viscosities = torch.exp(3 * torch.tanh((raw[-6:] - 1.5 * size - 0.25) / 3)) * is_fluctuation
        largest = torch.cat([couplings.abs() * size, viscosities * size**2 / 2, viscosities]).amax(-1)
        filters = torch.sigmoid(self.filters(inputs).T + 4 * size - 2) * torch.tanh(4 * size)

        tables = (torch.cat([couplings, viscosities]), filters, average, average * size**2, 1.0 * ~is_fluctuation, kx)
        experts, filters, average, small_scales, is_mean, kx = (
            torch.stack([table, table], dim=-1).flatten(-2).to(grid.dtype) for table in tables
        )
        return Tables(experts, filters, largest, average, small_scales, is_mean, kx)
