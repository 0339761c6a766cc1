"""Reads a named array from an HDF5, npz or torch file. None of them can run code."""

import difflib
import pickle
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

UNREADABLE = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, pickle.UnpicklingError)


def read_array(path: Path, key: str) -> Any:
    try:
        with _opened(path) as arrays:
            names = [str(name) for name in arrays]
            found = arrays.get(key)
            array = found[()] if isinstance(found, h5py.Dataset) else found
    except UNREADABLE as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(f"cannot read {key!r} from {path}: {reason}") from error
    if array is not None and not isinstance(array, np.ndarray | np.generic | torch.Tensor):
        raise ValueError(f"{key!r} in {path} is not an array, but of type {type(array).__name__}")
    if array is None:
        raise ValueError(
            f"{path} has no array {key!r}; it has {', '.join(difflib.get_close_matches(key, names, 8, 0))}"
        )
    return array


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Any]]:
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            yield file
    elif path.suffix == ".pt" and isinstance(held := torch.load(path, "cpu", weights_only=True), dict):
        yield held
    elif path.suffix != ".pt" and zipfile.is_zipfile(path):
        with np.load(path) as archive:
            yield archive
    else:
        raise ValueError("it is not a whole HDF5 or npz file, nor a .pt file with a dictionary of tensors")
