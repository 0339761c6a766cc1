"""Fourier transforms that keep only the low wavenumbers of real fields.

Fields are [..., *shape]. Spectra are real: [2, modes, ...], with the real parts before the imaginary ones, so that
each mode's channels form a matrix. The last axis keeps k >= 0 only.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

FFT_COST = 250  # in multiplications and additions of a matrix product, for each grid point


def wavenumbers(modes: Sequence[int]) -> list[range]:
    """Those of a grid with `modes` points, on each axis."""
    return [range(-(count // 2), (count + 1) // 2) for count in modes[:-1]] + [range(modes[-1] // 2 + 1)]


class MatrixTransform:
    """One real matrix product for each axis. Each takes the last axis and puts its wavenumbers first."""

    def __init__(self, shape: Sequence[int], modes: Sequence[int], dtype: torch.dtype, device: torch.device) -> None:
        self.shape, kept = tuple(shape), wavenumbers(modes)
        *leading, last = (_waves(points, k) for points, k in zip(shape, kept, strict=True))
        multiplicity = 2 - _is_self_conjugate(shape[-1], kept[-1]).double()
        self.forward_waves = (last.flatten(0, 1) / math.prod(shape)).to(device, dtype)
        self.inverse_waves = (last * multiplicity[:, None]).flatten(0, 1).to(device, dtype)
        # [part of the input, part of the output and wavenumber, point]
        self.leading = [
            torch.stack([torch.cat([real, imaginary]), torch.cat([-imaginary, real])]).to(device, dtype)
            for real, imaginary in leading
        ]
        self.modes = math.prod(map(len, kept))

    def forward(self, field: Tensor) -> Tensor:
        return _Linear.apply(field, self, self.forward_waves, True)

    def inverse(self, spectrum: Tensor) -> Tensor:
        return _Linear.apply(spectrum, self, self.inverse_waves, False)

    def analyse(self, field: Tensor, waves: Tensor) -> Tensor:
        parts = waves @ field.reshape(-1, self.shape[-1]).T
        for matrices in reversed(self.leading):
            real, imaginary = parts.view(2, -1, matrices.shape[-1])
            parts = (matrices[0] @ real.T).addmm_(matrices[1], imaginary.T)
        return parts.view(2, self.modes, *field.shape[: -len(self.shape)])

    def synthesise(self, spectrum: Tensor, waves: Tensor) -> Tensor:
        """The adjoint of `analyse`."""
        parts = spectrum
        for matrices in self.leading:
            parts = torch.bmm(parts.reshape(matrices.shape[1], -1).T.expand(2, -1, -1), matrices)
        field = spectrum.new_empty(*spectrum.shape[2:], *self.shape)  # no view, so that callers may add to it
        torch.mm(parts.reshape(len(waves), -1).T, waves, out=field.view(-1, self.shape[-1]))
        return field


class _Linear(torch.autograd.Function):
    """Analysis or synthesis. Each is the other's gradient, so nothing is saved and nothing copied."""

    @staticmethod
    def forward(context: Any, values: Tensor, transform: MatrixTransform, waves: Tensor, analyses: bool) -> Tensor:
        context.adjoint = transform, waves, not analyses
        return (transform.analyse if analyses else transform.synthesise)(values, waves)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return _Linear.apply(gradient, *context.adjoint), None, None, None


class FastTransform:
    """The same by FFT, for when many modes are kept."""

    def __init__(self, shape: Sequence[int], modes: Sequence[int], dtype: torch.dtype, device: torch.device) -> None:
        self.shape, self.axes, kept = tuple(shape), tuple(range(-len(shape), 0)), wavenumbers(modes)
        self.half = (*shape[:-1], shape[-1] // 2 + 1)
        places = torch.meshgrid([torch.tensor(k) % n for k, n in zip(kept, shape, strict=True)], indexing="ij")
        self.kept = torch.arange(math.prod(self.half)).view(self.half)[places].flatten().to(device)
        has_imaginary = ~_is_self_conjugate(shape[-1], range(self.half[-1]))
        self.hermitian = torch.stack([torch.ones_like(has_imaginary), has_imaginary], dim=-1).to(device, dtype)

    def forward(self, field: Tensor) -> Tensor:
        half = torch.fft.rfftn(field, dim=self.axes, norm="forward").flatten(self.axes[0])
        return torch.view_as_real(half.index_select(-1, self.kept)).movedim((-1, -2), (0, 1)).contiguous()

    def inverse(self, spectrum: Tensor) -> Tensor:
        kept = torch.view_as_complex(spectrum.movedim((0, 1), (-1, -2)).contiguous())
        half = kept.new_zeros(*kept.shape[:-1], math.prod(self.half)).index_add_(-1, self.kept, kept)
        half = half.unflatten(-1, self.half)
        if self.axes[:-1]:
            half = torch.fft.ifftn(half, dim=self.axes[:-1], norm="forward")
        half = torch.view_as_complex(torch.view_as_real(half) * self.hermitian)  # or the CPU and CUDA differ
        return torch.fft.irfft(half, self.shape[-1], norm="forward")


@cache
@torch.inference_mode(False)
def transform_for(
    shape: tuple[int, ...], modes: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> MatrixTransform | FastTransform:
    """The cheaper of the two. No axis may have more `modes` than points."""
    cost, share = 0.0, 1.0
    for parts, points, kept in zip((2, 4, 4), shape[::-1], wavenumbers(modes)[::-1], strict=False):
        cost += parts * len(kept) * share
        share *= len(kept) / points
    return (MatrixTransform if cost < FFT_COST else FastTransform)(shape, modes, dtype, device)


def _waves(points: int, kept: range) -> Tensor:
    """exp(-i k x): [real and imaginary part, k, x]."""
    angles = torch.outer(torch.tensor(kept), torch.arange(points)).remainder(points).double() * (2 * math.pi / points)
    return torch.stack([angles.cos(), -angles.sin()])


def _is_self_conjugate(points: int, kept: range) -> Tensor:
    return 2 * torch.tensor(kept) % points == 0
