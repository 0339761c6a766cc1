"""Imports Dedalus so that it and the rest of the process leave each other alone."""

import ctypes
import importlib
import logging
import os
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType

FFTW_EXTENSIONS = ("libraries/fftw/fftw_wrappers", "core/transposes")


def _import_quietly() -> ModuleType:
    """Dedalus opens the root logger to every message and prints them; undo both."""
    level, handlers = logging.root.level, logging.root.handlers[:]
    logging.getLogger("dedalus").setLevel(logging.ERROR)
    package = importlib.import_module("dedalus")
    logging.root.setLevel(level)
    logging.root.handlers[:] = handlers
    return package


def _bind_to_real_fftw(package: ModuleType) -> None:
    """MKL, which many builds of torch load, exports FFTW's symbols and fails on the plans that Dedalus asks for.

    Loaded this way, Dedalus's extensions prefer the library that they were linked against, whichever came first.
    """
    if not hasattr(os, "RTLD_DEEPBIND"):  # macOS always binds that way
        return
    for name in FFTW_EXTENSIONS:
        for extension in Path(package.__path__[0]).glob(name + EXTENSION_SUFFIXES[0]):
            ctypes.CDLL(str(extension), os.RTLD_NOW | os.RTLD_DEEPBIND)


_bind_to_real_fftw(_import_quietly())
d3 = importlib.import_module("dedalus.public")
Copy = importlib.import_module("dedalus.core.operators").Copy
matsolvers = importlib.import_module("dedalus.libraries.matsolvers")
