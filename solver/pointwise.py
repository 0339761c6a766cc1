"""The parts of the channel equations (see `channel`) that couple no two modes and no two heights.

`channel` calls them on tensors and `kernels` compiles them for SIMD vectors. So they use only arithmetic, `conj`,
`torch.addcmul` and `torch.add`, and divide only by real numbers.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from eddywall.solver.time_scheme import Stage


class Wavenumbers(NamedTuple):
    """Horizontal derivatives, and the maps between (u, w) and (dy v, eta), whose mean mode holds U + i W."""

    k_squared: Tensor
    is_fluctuation: Tensor
    ikx: Tensor
    ikz: Tensor
    eta_from_u: Tensor
    eta_from_w: Tensor
    u_from_slope: Tensor
    w_from_slope: Tensor
    u_from_eta: Tensor
    w_from_eta: Tensor


def wavenumbers(kx: Tensor, kz: Tensor, is_mean: Tensor) -> Wavenumbers:
    k_squared = kx * kx + kz * kz
    ikx, ikz, norm = 1j * kx, 1j * kz, k_squared + is_mean
    eta_from_u, eta_from_w = ikz + is_mean, 1j * is_mean - ikx
    inverses = (ikx / norm, ikz / norm, eta_from_u.conj() / norm, eta_from_w.conj() / norm)
    return Wavenumbers(k_squared, 1 - is_mean, ikx, ikz, eta_from_u, eta_from_w, *inverses)


def horizontal_velocity(k: Wavenumbers, dv: Tensor, eta: Tensor) -> tuple[Tensor, Tensor]:
    """u and w from continuity and the definition of eta."""
    return torch.addcmul(k.u_from_slope * dv, k.u_from_eta, eta), torch.addcmul(k.w_from_slope * dv, k.w_from_eta, eta)


def vorticity(k: Wavenumbers, v: Tensor, ddv: Tensor, eta: Tensor, deta: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """curl u, from v, eta and their y derivatives."""
    du, dw = horizontal_velocity(k, ddv, deta)
    return dw - k.ikz * v, eta * k.is_fluctuation, k.ikx * v - du


def horizontal_curl(k: Wavenumbers, x: Tensor, z: Tensor) -> Tensor:
    """dz x - dx z, with x + i z in the mean mode."""
    return torch.addcmul(k.eta_from_u * x, k.eta_from_w, z)


def horizontal_divergence(k: Wavenumbers, x: Tensor, z: Tensor) -> Tensor:
    return torch.addcmul(k.ikx * x, k.ikz, z)


def v_tendency(k: Wavenumbers, laplacian: Tensor, divergence_slope: Tensor, force_y: Tensor) -> Tensor:
    """lap^-1 (-dy (dx N_x + dz N_z) + (dxx + dzz) N_y), in the eigenbasis."""
    return torch.addcmul(divergence_slope, k.k_squared, force_y) / -laplacian


def advance(
    state: Tensor, tendency: Tensor, previous: Tensor | None, stage: Stage, diffusion: Tensor, gain: Tensor
) -> Tensor:
    """One stage, as an increment so that float32 round-off does not bias the slow modes."""
    rate = torch.addcmul(stage.gamma * tendency, diffusion, state, value=stage.alpha + stage.beta)
    if previous is not None:
        rate = torch.add(rate, previous, alpha=stage.zeta)
    return torch.addcmul(state, gain, rate)
