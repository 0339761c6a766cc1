"""How kernels are compiled: once for each precision, whatever the grid, and kept on disk."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba.extending
import numpy as np
from numba.core.registry import cpu_target

from eddywall.solver import pointwise

_TARGET = cpu_target.target_context.codegen().magic_tuple()
CPU_FEATURES: list[str] = _TARGET[-1].split(",")

# Kernels allocate nothing, so they need no reference counting.
_OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INTERNAL: Any = {"no_cpython_wrapper": True, **_OPTIONS}
INLINE: Any = {"forceinline": True, **_INTERNAL}

# A function that writes its own LLVM code; callers leave out its first argument.
intrinsic: Callable[[Callable], Callable] = numba.extending.intrinsic
subroutine: Callable[[Callable], Callable] = numba.njit(**_INTERNAL)
inlined: Callable[[Callable], Callable] = numba.njit(**INLINE)


@cache
def compiled(function: Callable, dtype: np.dtype) -> Callable:
    """`function` as a kernel to call from Python on arrays of one precision.

    numba's cache does not notice a change in another file, and ranks that store different variants of one function at
    once can mix them up. So each precision, CPU and version of the sources is cached under a name of its own.
    """
    digest = hashlib.sha256(repr(_TARGET).encode())
    for source in [*sorted(Path(__file__).parent.glob("*.py")), Path(pointwise.__file__)]:
        digest.update(source.read_bytes())
    variant = FunctionType(function.__code__, function.__globals__)
    variant.__qualname__ = f"{function.__name__}_{dtype.name}_{digest.hexdigest()[:12]}"
    kernel = numba.njit(nogil=True, **_OPTIONS)(variant)
    with suppress(RuntimeError):  # nowhere to write, so compile in every process
        kernel.enable_caching()
    return kernel
