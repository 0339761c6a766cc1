"""Imports Dedalus without its effects on the rest of the process."""

import contextlib
import ctypes
import importlib
import logging
import sys
from types import ModuleType


def _load_fftw() -> None:
    """MKL exports FFTW's symbols and fails on the plans that Dedalus asks for, so the real library must come first."""
    if sys.platform == "linux":  # elsewhere a symbol is bound to the library that it was linked against
        with contextlib.suppress(OSError):  # Dedalus may be linked to FFTW statically
            ctypes.CDLL("libfftw3.so.3", ctypes.RTLD_GLOBAL)


def _import_quietly() -> ModuleType:
    """Dedalus opens the root logger to every message and prints them; undo both."""
    level, handlers = logging.root.level, logging.root.handlers[:]
    logging.getLogger("dedalus").setLevel(logging.ERROR)
    public = importlib.import_module("dedalus.public")
    logging.root.setLevel(level)
    logging.root.handlers[:] = handlers
    return public


_load_fftw()
d3 = _import_quietly()
Copy = importlib.import_module("dedalus.core.operators").Copy
matsolvers = importlib.import_module("dedalus.libraries.matsolvers")
