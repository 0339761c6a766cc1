"""The sharp Fourier cut-off."""

import torch
from torch import Tensor


def truncate(modes: Tensor, nx: int, nz: int, *, first_kx: int = 0) -> Tensor:
    """What a grid of `nx` by `nz` resolves of `modes` [..., kz, kx], whose kx indices start at `first_kx`."""
    columns, half = modes[..., : max(0, nx // 2 - first_kx)], nz // 2
    nyquist = torch.zeros_like(columns[..., :1, :])
    return torch.cat([columns[..., :half, :], nyquist, columns[..., 1 - half :, :]], dim=-2)
