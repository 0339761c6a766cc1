"""A numba number type that fills a SIMD register: one complex value in each of several lanes.

Kernels do plain arithmetic on it, and so advance several transforms or several modes at once.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, overload_method, register_model, type_callable
from numba.np.arrayobj import populate_array

from eddywall.solver.kernels.compiler import CPU_FEATURES, intrinsic

REGISTER_BYTES = 64 if "+avx512f" in CPU_FEATURES else 32 if "+avx" in CPU_FEATURES else 16
CACHE_LINE = 64
# Enough freedom to fuse multiply-adds and to drop the zero parts of real and imaginary factors.
FLAGS = ("contract", "nsz", "nnan")
INDEX = ir.IntType(32)


def lane_count(dtype: np.dtype) -> int:
    """Lanes in a vector of this complex dtype, whose real and imaginary parts fill a register each."""
    return 2 * REGISTER_BYTES // dtype.itemsize


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array that starts on a cache line. A large one gets huge pages, which torch's would not."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % CACHE_LINE)


def workspace(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeroed memory of a complex dtype, [*shape, lanes], for a kernel to view with `vectors`."""
    memory = aligned((*shape, lane_count(dtype)), dtype)
    memory.fill(0)
    return memory


class Lanes(types.Type):
    """The numba type of a vector whose parts have the precision of a real or complex scalar type."""

    def __init__(self, scalar: Any) -> None:
        self.part = getattr(scalar, "underlying_float", scalar)
        self.count = 8 * REGISTER_BYTES // self.part.bitwidth
        super().__init__(f"Lanes({self.part})")

    @property
    def register(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType() if self.part.bitwidth == 32 else ir.DoubleType(), self.count)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.ArrayType(lanes.register, 2))


def shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, picks: Any) -> ir.Value:
    """The lanes `picks` of two registers laid end to end."""
    picks = [int(pick) for pick in picks]
    return builder.shuffle_vector(first, second, ir.VectorType(INDEX, len(picks))(picks))


def _broadcast(builder: ir.IRBuilder, scalar: ir.Value, count: int) -> ir.Value:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INDEX(0))
    return shuffle(builder, single, single, [0] * count)


@dataclass(frozen=True)
class Symbol:
    """A vector while its code is being generated: arithmetic on it emits instructions."""

    builder: ir.IRBuilder
    real: ir.Value
    imag: ir.Value

    @classmethod
    def of(cls, context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type, lanes: Lanes) -> Symbol:
        """A vector as it is, or a scalar rounded to the precision of `lanes` and copied to every lane."""
        if kind == lanes:
            return cls(builder, *cgutils.unpack_tuple(builder, value, 2))
        scalar = types.complex64 if lanes.part.bitwidth == 32 else types.complex128
        parts = cgutils.unpack_tuple(builder, context.cast(builder, value, kind, scalar), 2)
        return cls(builder, *(_broadcast(builder, part, lanes.count) for part in parts))

    def pack(self) -> ir.Value:
        return cgutils.pack_array(self.builder, [self.real, self.imag])

    def __add__(self, other: Symbol) -> Symbol:
        add = self.builder.fadd
        return Symbol(self.builder, add(self.real, other.real, flags=FLAGS), add(self.imag, other.imag, flags=FLAGS))

    def __neg__(self) -> Symbol:
        return Symbol(self.builder, self.builder.fneg(self.real), self.builder.fneg(self.imag))

    def __sub__(self, other: Symbol) -> Symbol:
        return self + -other

    def __mul__(self, other: Symbol | complex) -> Symbol:
        if not isinstance(other, Symbol):
            constant = [self.real.type([float(part)] * self.real.type.count) for part in (other.real, other.imag)]
            other = Symbol(self.builder, *constant)
        times = partial(self.builder.fmul, flags=FLAGS)
        by_real = Symbol(self.builder, times(self.real, other.real), times(self.imag, other.real))
        by_imag = Symbol(self.builder, times(self.builder.fneg(self.imag), other.imag), times(self.real, other.imag))
        return by_real + by_imag

    def __truediv__(self, other: Symbol) -> Symbol:
        """Division by a real number: the imaginary part of `other` is not read."""
        return Symbol(self.builder, *(self.builder.fdiv(part, other.real) for part in (self.real, self.imag)))


def _define(function: Callable, emit: Callable[..., Symbol], *signatures: tuple) -> None:
    """Teach numba a function of vectors, and of scalars mixed with vectors."""

    def result(*kinds: types.Type) -> Lanes | None:
        if all(isinstance(kind, Lanes | types.Number) for kind in kinds):
            return next((kind for kind in kinds if isinstance(kind, Lanes)), None)
        return None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> ir.Value:
        operands = zip(values, signature.args, strict=True)
        return emit(*(Symbol.of(context, builder, *operand, signature.return_type) for operand in operands)).pack()

    typer = (lambda only: result(only)) if len(signatures[0]) == 1 else (lambda left, right: result(left, right))
    type_callable(function)(lambda context: typer)
    for signature in signatures:
        lower_builtin(function, *signature)(lower)


for _function in (operator.add, operator.sub, operator.mul, operator.truediv, operator.iadd, operator.isub):
    _define(_function, _function, (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes))
_define(operator.neg, operator.neg, (Lanes,))
_define(np.conj, lambda value: Symbol(value.builder, value.real, (-value).imag), (Lanes,))
_define(np.real, lambda value: Symbol(value.builder, value.real, value.real.type(None)), (Lanes,))
_define(np.imag, lambda value: Symbol(value.builder, value.imag, value.real.type(None)), (Lanes,))
overload_method(Lanes, "conj")(lambda value: lambda value: np.conj(value))


def address(context: Any, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, index: ir.Value) -> ir.Value:
    """A pointer to `array.flat[index]` of a contiguous array."""
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


@intrinsic
def vectors(typing: Any, memory: Any) -> Any:
    """View a `workspace` [..., lanes] as an array of vectors [...]."""
    viewed = memory.copy(dtype=Lanes(memory.dtype), ndim=memory.ndim - 1)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> ir.Value:
        source = context.make_array(memory)(context, builder, values[0])
        view = context.make_array(viewed)(context, builder)
        shape, strides = (cgutils.unpack_tuple(builder, sizes)[:-1] for sizes in (source.shape, source.strides))
        populate_array(view, builder.bitcast(source.data, view.data.type), shape, strides, strides[-1], None)
        return view._getvalue()

    return viewed(memory), emit


@intrinsic
def zero(typing: Any, like: types.Array) -> Any:
    """The zero of an array of vectors."""
    return like.dtype(like), lambda context, *_: context.get_value_type(like.dtype)(None)


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _access(context: Any, builder: ir.IRBuilder, kind: types.Array, values: list, stored: ir.Value | None) -> ir.Value:
    """Load or store the reals of `array.flat[start:stop]`, at most a vector of them; return what was loaded."""
    array, start, stop = values[:3]
    lanes, parts = Lanes(kind.dtype), 2 if kind.dtype in types.complex_domain else 1
    reals = ir.VectorType(lanes.register.element, parts * lanes.count)
    pointer = builder.bitcast(address(context, builder, kind, array, start), reals.as_pointer())
    count = builder.sub(stop, start)
    loaded = cgutils.alloca_once_value(builder, reals(None))
    with builder.if_else(builder.icmp_signed(">=", count, count.type(lanes.count)), likely=True) as (whole, tail):
        with whole:
            if stored is None:
                builder.store(builder.load(pointer, align=1), loaded)
            else:
                builder.store(stored, pointer, align=1)
        with tail:
            position = ir.VectorType(INDEX, reals.count)([index // parts for index in range(reals.count)])
            mask = builder.icmp_signed("<", position, _broadcast(builder, builder.trunc(count, INDEX), reals.count))
            suffix = f"v{reals.count}f{lanes.part.bitwidth}.p0"
            if stored is None:
                masked = _call(builder, f"llvm.masked.load.{suffix}", reals, pointer, INDEX(1), mask, reals(None))
                builder.store(masked, loaded)
            else:
                _call(builder, f"llvm.masked.store.{suffix}", ir.VoidType(), stored, pointer, INDEX(1), mask)
    return builder.load(loaded)


@intrinsic
def load(typing: Any, array: types.Array, start: types.Integer, stop: types.Integer) -> Any:
    """The first values of `array.flat[start:stop]`, real or complex, as a vector; lanes beyond `stop` are zero."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> ir.Value:
        reals = _access(context, builder, array, values, None)
        if array.dtype not in types.complex_domain:
            return Symbol(builder, reals, reals.type(None)).pack()
        parts = [shuffle(builder, reals, reals, range(part, 2 * lanes.count, 2)) for part in (0, 1)]
        return Symbol(builder, *parts).pack()

    return lanes(array, types.intp, types.intp), emit


@intrinsic
def store(typing: Any, array: types.Array, start: types.Integer, stop: types.Integer, vector: Lanes) -> Any:
    """Write the lanes of `vector` that fit into `array.flat[start:stop]`; a real array takes the real part."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> None:
        reals, imag = cgutils.unpack_tuple(builder, values[3], 2)
        if array.dtype in types.complex_domain:
            reals = shuffle(builder, reals, imag, np.arange(2 * vector.count).reshape(2, -1).T.flat)
        _access(context, builder, array, values, reals)

    return types.void(array, types.intp, types.intp, vector), emit


@intrinsic
def prefetch(typing: Any, array: types.Array, start: types.Integer) -> Any:
    """Ask the outer caches for the second vector after `array.flat[start]`. Beyond the array it does no harm."""
    size = REGISTER_BYTES * (2 if array.dtype in types.complex_domain else 1)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> None:
        first = builder.bitcast(address(context, builder, array, *values), cgutils.voidptr_t)
        for offset in range(2 * size, 3 * size, CACHE_LINE):
            line = builder.gep(first, [INDEX(offset)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, *map(INDEX, (0, 2, 1)))  # read, into L2, data

    return types.void(array, types.intp), emit


@intrinsic
def transpose(typing: Any, source: Any, rows: Any, target: Any, columns: Any) -> Any:
    """Transpose a square tile: lane i of `source[rows[j]]` becomes lane j of `target[columns[i]]`."""
    count = source.dtype.count
    # Shuffles within 128 bits and of whole groups of 128 bits are the cheap ones: first the former, then the latter.
    group = 128 // source.dtype.part.bitwidth
    zipped = np.arange(2 * count).reshape(2, -1, 2, group // 2).transpose(2, 1, 3, 0).reshape(2, count)
    unzipped = np.arange(2 * count).reshape(-1, 2, group).transpose(1, 0, 2).reshape(2, count)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> None:
        def pointer(side: int, lane: int, part: int) -> ir.Value:
            index = builder.load(address(context, builder, signature.args[side + 1], values[side + 1], INDEX(lane)))
            vector = address(context, builder, signature.args[side], values[side], index)
            return builder.gep(vector, [INDEX(0), INDEX(part)])

        for part in (0, 1):
            tile = [builder.load(pointer(0, lane, part)) for lane in range(count)]
            for _ in range(group.bit_length() - 1):
                firsts = [row for row in range(count) if row % group < group // 2]
                tile = [
                    shuffle(builder, tile[row], tile[row + group // 2], picks) for row in firsts for picks in zipped
                ]
            for _ in range((count // group).bit_length() - 1):
                firsts = [row for row in range(count) if row // group % 2 == 0]
                tile = [shuffle(builder, tile[row], tile[row + group], picks) for picks in unzipped for row in firsts]
            for lane, register in enumerate(tile):
                builder.store(register, pointer(2, lane, part))

    return types.void(source, rows, target, columns), emit
