"""Fourier transforms of x-z planes, between modes [..., nz, nx / 2] and real values [..., z, x].

kz is in FFT order, with a Nyquist row that stays zero; kx runs from 0 and stops short of Nyquist.
The (0, 0) coefficient is the plane mean, and `to_grid` ignores its imaginary part.
"""

from typing import Any

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from eddywall.solver import kernels

type Shape = tuple[int, int]


def dealiased_shape(nz: int, nx: int) -> Shape:
    """A fast FFT size on which products of two fields do not alias (the 3/2 rule)."""
    return next_fast_len(3 * nz // 2, real=True), 2 * next_fast_len(-(-3 * nx // 4), real=True)


def multiplicity(modes: Tensor) -> Tensor:
    """How many of the full spectrum's modes each kx stands for: [kx]."""
    return 2 - (torch.arange(modes.shape[-1], device=modes.device) == 0).to(modes.dtype.to_real())


def to_grid(modes: Tensor, shape: Shape | None = None) -> Tensor:
    """Values on a uniform grid of `shape` (z, x), by default as many points as modes."""
    return _ToGrid.apply(modes, shape or (modes.shape[-2], 2 * modes.shape[-1]))


def to_modes(values: Tensor, shape: Shape | None = None) -> Tensor:
    """The Fourier coefficients that a grid of `shape` (z, x) resolves, by default that of `values`."""
    return _ToModes.apply(values, shape or values.shape[-2:])


def _inverse(modes: Tensor, shape: Shape) -> Tensor:
    if kernels.accept(modes):
        from eddywall.solver.kernels import planes

        return planes.to_grid(modes, shape)
    half, columns = modes.shape[-2] // 2, modes.shape[-1]
    padded = modes.new_zeros(*modes.shape[:-2], shape[0], shape[1] // 2 + 1)
    padded[..., :half, :columns] = modes[..., :half, :]
    padded[..., shape[0] - half + 1 :, :columns] = modes[..., half + 1 :, :]
    padded[..., 0, 0].imag.zero_()
    return torch.fft.irfft2(padded, s=shape, norm="forward")


def _forward(values: Tensor, shape: Shape, scale: float = 1.0) -> Tensor:
    """The forward transform, with `scale` in place of its factor 1 / points."""
    if kernels.accept(values):
        from eddywall.solver.kernels import planes

        return planes.to_modes(values, shape, scale)
    half = shape[0] // 2
    spectrum = torch.fft.rfft2(values)[..., : shape[1] // 2]
    modes = torch.cat([spectrum[..., :half, :], spectrum[..., -half:, :]], dim=-2)
    modes[..., half, :] = 0
    return modes if scale == 1 else modes.mul_(scale)


class _ToGrid(torch.autograd.Function):
    """Each transform's adjoint is the other one, weighted: cheaper than differentiating the padding."""

    @staticmethod
    def forward(ctx: Any, modes: Tensor, shape: Shape) -> Tensor:
        ctx.shape = (modes.shape[-2], 2 * modes.shape[-1])
        return _inverse(modes, shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        modes = _forward(gradient, ctx.shape)
        return modes.mul_(multiplicity(modes)), None


class _ToModes(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, shape: Shape) -> Tensor:
        ctx.shape = values.shape[-2:]
        return _forward(values, shape, 1 / ctx.shape.numel())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _inverse(gradient * (1 / ctx.shape.numel() / multiplicity(gradient)), ctx.shape), None
