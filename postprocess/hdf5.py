"""Writes HDF5 files so that a failed write is an ordinary error."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from eddywall.postprocess.files import write_bytes


@contextmanager
def new_file(path: Path, **options: Any) -> Iterator[h5py.File]:
    """Built in memory first, because HDF5 may crash on a full disk. The `options` are those of `h5py.File`."""
    image = io.BytesIO()
    with h5py.File(image, "w", **options) as file:
        yield file
    write_bytes(path, image.getbuffer())
