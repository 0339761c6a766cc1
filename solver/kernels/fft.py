"""One-dimensional complex FFTs of any length, one in each SIMD lane.

The only transform is the unscaled sum f_j = sum_k c_k exp(2 pi i j k / n), by decimation in time and in place.
Read at -j it is the forward transform.
"""

from functools import cache, reduce
from itertools import product
from operator import add
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from eddywall.solver.kernels.compiler import intrinsic, subroutine
from eddywall.solver.kernels.lanes import Symbol, address

# Butterflies that run in registers. Other prime factors take a slower, general one.
RADICES = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12)


class Plan(NamedTuple):
    radices: np.ndarray  # [passes]
    order: np.ndarray  # [n], where c_k must be placed before the transform
    roots: np.ndarray  # [n], exp(2 pi i k / n)


@cache
def _factors(length: int) -> tuple[int, ...]:
    """The radices of the fewest and most even passes, largest first because the first pass has no twiddles."""
    if length == 1:
        return ()
    divisors = [radix for radix in RADICES if length % radix == 0]
    divisors = divisors or [next(prime for prime in range(2, length + 1) if length % prime == 0)]
    options = [tuple(sorted((radix, *_factors(length // radix)), reverse=True)) for radix in divisors]
    return min(options, key=lambda radices: (len(radices), sum(radices)))


def fast_length(least: int, lanes: int) -> int:
    """The cheapest length of at least `least`, given that its points fill the lanes of the other direction."""

    def cost(length: int) -> float:
        passes = sum(1 + np.log2(radix) if radix in RADICES else radix for radix in _factors(length))
        return length * passes + 8 * lanes * -(-length // lanes)

    return min(range(least, 2 * least), key=cost)


def plan(length: int, dtype: np.dtype) -> Plan:
    radices = _factors(length)
    order = np.arange(length).reshape(radices[::-1]).T.ravel()
    return Plan(np.array(radices), order, np.exp(2j * np.pi * np.arange(length) / length).astype(dtype))


def _root(power: int, length: int) -> complex:
    """exp(2 pi i power / length), with exact zeros and ones for the compiler to fold."""
    root = np.exp(2j * np.pi * (power % length) / length)
    return complex(np.round(root) if 4 * power % length == 0 else root)


def _sum_series(terms: list[Symbol]) -> list[Symbol]:
    """Emit a whole short transform: Cooley-Tukey down to primes, whose terms k and -k are taken together."""
    length = len(terms)
    radix = next(prime for prime in range(2, length + 1) if length % prime == 0)
    if radix < length:
        parts = [_sum_series(terms[start::radix]) for start in range(radix)]
        twiddled = [[part[j] * _root(j * k, length) for k, part in enumerate(parts)] for j in range(length // radix)]
        return [value for values in zip(*map(_sum_series, twiddled), strict=True) for value in values]
    if length == 2:
        return [terms[0] + terms[1], terms[0] - terms[1]]
    half = range(1, length // 2 + 1)
    sums = [reduce(add, (terms[k] + terms[-k] for k in half), terms[0])] * length
    for j in half:
        cosines = reduce(add, ((terms[k] + terms[-k]) * _root(j * k, length).real for k in half), terms[0])
        sines = reduce(add, ((terms[k] - terms[-k]) * _root(j * k, length).imag for k in half)) * 1j
        sums[j], sums[-j] = cosines + sines, cosines - sines
    return sums


@intrinsic
def _butterfly(typing: Any, line: Any, roots: Any, radix: Any, start: Any, stride: Any, turn: Any) -> Any:
    """Transform the `radix` points `line[start + k stride] roots[k turn]` in place; false if not in `RADICES`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> ir.Value:
        index = values[2].type

        def read(pointer: ir.Value, array: types.Array) -> Symbol:
            return Symbol.of(context, builder, builder.load(pointer), array.dtype, line.dtype)

        first = address(context, builder, line, values[0], values[3])
        case = builder.add(
            builder.shl(values[2], index(1)), builder.zext(builder.icmp_signed("!=", values[5], index(0)), index)
        )
        done = builder.append_basic_block()
        switch = builder.switch(case, done)
        for size, twiddled in product(RADICES, (False, True)):
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(2 * size + twiddled, builder.block)
            points = [builder.gep(first, [builder.mul(values[4], index(k))]) for k in range(size)]
            terms = [read(point, line) for point in points]
            for k in range(1, size if twiddled else 0):
                terms[k] *= read(address(context, builder, roots, values[1], builder.mul(values[5], index(k))), roots)
            for point, value in zip(points, _sum_series(terms), strict=True):
                builder.store(value.pack(), point)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(line, roots, *[types.intp] * 4), emit


@subroutine
def transform(line: np.ndarray, plan: Plan, spare: np.ndarray) -> None:
    """Turn the vectors c_k at `line[plan.order[k]]` into f_j at `line[j]`. `spare` is scratch of the same length."""
    length, roots = len(plan.order), plan.roots
    stride = 1
    for radix in plan.radices:
        span = stride * radix
        groups = length // span
        if radix not in RADICES:
            _general_pass(line, roots, radix, stride, spare)
        else:
            for offset in range(stride):
                for group in range(groups):
                    _butterfly(line, roots, radix, group * span + offset, stride, offset * groups)
        stride = span


@subroutine
def _general_pass(line: np.ndarray, roots: np.ndarray, radix: int, stride: int, spare: np.ndarray) -> None:
    """One pass of an odd prime radix, as direct sums."""
    length = len(roots)
    groups, half = length // (stride * radix), radix // 2
    for offset in range(stride):
        for group in range(groups):
            start = group * stride * radix + offset
            first = line[start]
            for k in range(1, half + 1):
                ahead = line[start + k * stride] * roots[k * offset * groups]
                behind = line[start + (radix - k) * stride] * roots[(radix - k) * offset * groups]
                spare[k], spare[half + k] = ahead + behind, 1j * (ahead - behind)
                line[start] += spare[k]
            for j in range(1, half + 1):
                cosines, sines, power, turn = first, 0 * first, 0, j * stride * groups
                for k in range(1, half + 1):
                    power += turn if power + turn < length else turn - length
                    cosines += spare[k] * roots[power].real
                    sines += spare[half + k] * roots[power].imag
                line[start + j * stride], line[start + (radix - j) * stride] = cosines + sines, cosines - sines
