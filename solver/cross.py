"""The cross product of two vector fields [3, ...]. On a CPU torch's own does not use SIMD, and is far slower."""

from typing import Any

import torch
from torch import Tensor


def cross(first: Tensor, second: Tensor) -> Tensor:
    return _Cross.apply(first, second) if first.is_cpu else torch.linalg.cross(first, second, dim=0)


class _Cross(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor) -> Tensor:
        ctx.save_for_backward(first, second)
        result = torch.empty_like(first)
        for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            torch.mul(first[j], second[k], out=result[i]).addcmul_(first[k], second[j], value=-1)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        first, second = ctx.saved_tensors
        return cross(second, gradient), cross(gradient, first)
