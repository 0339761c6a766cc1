"""Fourier multipliers that vary from plane to plane as a mixture of a few tables, applied without being stored."""

import numpy as np
from torch import Tensor

from eddywall.solver.kernels import as_array
from eddywall.solver.kernels.compiler import compiled

MODES_IN_CACHE = 1024


def _accumulate(total: np.ndarray, shares: np.ndarray, tables: np.ndarray, source: np.ndarray, terms: tuple) -> None:
    """The length of `terms` is the number of tables: as a constant, it lets the innermost loop unroll."""
    for component in range(len(total)):
        for start in range(0, total.shape[2], MODES_IN_CACHE):
            block = tables[component]
            for plane in range(total.shape[1]):
                out = total[component, plane, start : start + MODES_IN_CACHE]
                values, weights = source[component % len(source), plane, start:], shares[component, plane]
                offset = np.uint64(start)
                for mode in range(np.uint64(len(out))):
                    multiplier = weights[0] * block[0, offset + mode]
                    for term in range(1, len(terms)):
                        multiplier += weights[term] * block[term, offset + mode]
                    out[mode] += multiplier * values[mode]


def add_mixed(total: Tensor, shares: Tensor, tables: Tensor, source: Tensor) -> Tensor:
    """`total += (shares @ tables) * source` in place, for a contiguous `total` [component, plane, mode]."""
    arrays = [as_array(each) for each in (shares, tables, source.reshape(-1, *total.shape[1:]))]
    compiled(_accumulate, arrays[0].dtype)(total.numpy(), *arrays, (0,) * shares.shape[-1])
    return total
