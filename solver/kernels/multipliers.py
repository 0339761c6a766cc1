"""Fourier multipliers that vary from plane to plane as a mixture of a few tables, applied without being stored."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from eddywall.solver.kernels import as_array
from eddywall.solver.kernels.compiler import compiled

MODES_IN_CACHE = 1024


def add_mixed(total: Tensor, shares: Tensor, tables: Tensor, source: Tensor) -> Tensor:
    """`total += (shares @ tables) * source` in place, for a contiguous `total` [component, plane, mode]."""
    return _AddMixed.apply(total, shares, tables, source)


class _AddMixed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, total: Tensor, shares: Tensor, tables: Tensor, source: Tensor) -> Tensor:
        ctx.save_for_backward(shares, tables, source)
        ctx.mark_dirty(total)
        return _add(total, shares, tables, source)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        shares, tables, source = ctx.saved_tensors
        in_multiplier = gradient * source
        in_source = _add(source.new_zeros(source.shape), shares, tables, gradient)
        return gradient, in_multiplier @ tables.mT, shares.mT @ in_multiplier, in_source


def _add(total: Tensor, shares: Tensor, tables: Tensor, source: Tensor) -> Tensor:
    """A `source` without a component axis serves all components, and such a `total` receives their sum."""
    target, values = (each.reshape(-1, *each.shape[-2:]) for each in (total.detach().numpy(), as_array(source)))
    compiled(_accumulate, target.dtype)(target, as_array(shares), as_array(tables), values, (0,) * shares.shape[-1])
    return total


def _accumulate(total: np.ndarray, shares: np.ndarray, tables: np.ndarray, source: np.ndarray, terms: tuple) -> None:
    """The length of `terms` is the number of tables: as a constant, it lets the innermost loop unroll."""
    for component in range(len(shares)):
        for start in range(0, total.shape[2], MODES_IN_CACHE):
            block = tables[component]
            for plane in range(total.shape[1]):
                out = total[component % len(total), plane, start : start + MODES_IN_CACHE]
                values, weights = source[component % len(source), plane, start:], shares[component, plane]
                offset = np.uint64(start)
                for mode in range(np.uint64(len(out))):
                    multiplier = weights[0] * block[0, offset + mode]
                    for term in range(1, len(terms)):
                        multiplier += weights[term] * block[term, offset + mode]
                    out[mode] += multiplier * values[mode]
