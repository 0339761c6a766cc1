"""The dealiased cross product of two vector fields, from Fourier coefficients to Fourier coefficients."""

from typing import Any

import torch
from torch import Tensor

from eddywall.solver import kernels
from eddywall.solver.fourier import dealiased_shape, multiplicity, to_grid, to_modes


def dealiased_cross(pair: Tensor) -> Tensor:
    """`pair[:3] x pair[3:]`, for whole planes [6, ..., kz, kx]."""
    if kernels.AVAILABLE and pair.is_cpu:
        return _FusedCross.apply(pair)
    shape = (pair.shape[-2], 2 * pair.shape[-1])
    return to_modes(torch.linalg.cross(*to_grid(pair, dealiased_shape(*shape)).chunk(2), dim=0), shape)


class _FusedCross(torch.autograd.Function):
    """The adjoint is two more such products, so no field on the dealiased grid is ever stored."""

    @staticmethod
    def forward(ctx: Any, pair: Tensor) -> Tensor:
        from eddywall.solver.kernels.advection import cross

        ctx.save_for_backward(pair)
        return cross(*pair.chunk(2))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        from eddywall.solver.kernels.advection import cross

        (pair,) = ctx.saved_tensors
        first, second = pair.chunk(2)
        # The kernel pairs up fields in one transform, where a much smaller one would drown in round-off.
        size = torch.view_as_real(gradient.resolve_conj()).abs().amax().clamp_min(1e-30)
        weight = multiplicity(gradient) * size
        scaled = gradient * (1 / weight)
        return torch.cat([cross(second, scaled), cross(scaled, first)]).mul_(weight)
