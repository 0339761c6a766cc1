"""The paper's two rivals to the spectral layer, on periodic fields [experts, batch, channels, y, z, x]."""

import math

import numpy as np
import pywt
import torch
from torch import Tensor, nn

from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.pointwise import Pointwise

WAVELET = "db4"


class ConvolutionLayer(nn.Module):
    """v' = v + C s(v), for a 3x3x3 convolution C: a block of a pre-activation ResNet."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        channels = architecture.experts * architecture.width
        self.convolution = nn.Conv3d(
            channels, channels, 3, padding=1, padding_mode="circular", groups=architecture.experts
        )

    def forward(self, field: Tensor) -> Tensor:
        change = self.convolution(nn.functional.gelu(field).transpose(0, 1).flatten(1, 2))
        return field + change.unflatten(1, (len(field), -1)).transpose(0, 1)


class WaveletTransform(nn.Module):
    """One periodic level. Along each axis the approximation's coefficients come first, and then the details'."""

    def __init__(self, shape: tuple[int, int, int], *, inverse: bool = False) -> None:
        super().__init__()
        for axis, points in zip("yzx", shape, strict=True):
            matrix = np.concatenate(pywt.dwt(np.eye(points), WAVELET, mode="periodization", axis=0))
            values = torch.tensor(np.linalg.pinv(matrix) if inverse else matrix, dtype=torch.float32)
            self.register_buffer(axis, values, persistent=False)

    def forward(self, field: Tensor) -> Tensor:
        y, z, x = self.buffers()
        planes = ((field @ x.T).mT @ z.T).mT
        return (y @ planes.flatten(-2)).unflatten(-1, planes.shape[-2:])


class WaveletLayer(nn.Module):
    """v' = s(W v + b + T^-1 R T v), for a wavelet transform T (Tripura & Chakraborty 2023).

    R mixes the channels, with weights for each of the eight bands and each height, shared along z and x.
    """

    def __init__(self, architecture: Architecture, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.analysis, self.synthesis = WaveletTransform(shape), WaveletTransform(shape, inverse=True)
        rows, experts, width = 2 * math.ceil(shape[0] / 2), architecture.experts, architecture.width
        self.weight = nn.Parameter(torch.zeros(rows, 2, 2, experts, width, width))
        self.pointwise = Pointwise(width, width, experts)

    def forward(self, field: Tensor) -> Tensor:
        bands = self.analysis(field).unflatten(5, (2, -1)).unflatten(4, (2, -1))
        mixed = torch.einsum("ebiypzqx,ypqeio->eboypzqx", bands, self.weight).flatten(6).flatten(4, 5)
        return nn.functional.gelu(self.pointwise(field) + self.synthesis(mixed))
