"""Reads cutout files in the layouts of giverny, pyJHTDB and the old web service."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from eddywall.runs.jhtdb.boxes import Box
from eddywall.runs.jhtdb.database import FRAMES, Database

FORMAT, FORMAT_VERSION = "eddywall-jhtdb-cutout", 1
POINTS_LEFT = "points_left"
SLAB_POINTS = 2**22  # read at a time


@dataclass(frozen=True)
class Piece:
    """One box at one frame: the array `name` of a file."""

    path: Path
    name: str
    frame: int
    box: Box

    def slabs(self, database: Database) -> Iterator[tuple[Box, np.ndarray]]:
        """Its velocities [z, y, x, 3], checked, a few planes at a time."""
        with _opened(self.path) as file:
            for slab in self.box.tiles(SLAB_POINTS, slabs=True):
                velocity = file[self.name][slab.within(self.box)]
                try:
                    database.check_velocity(slab, velocity)
                except ValueError as error:
                    raise ValueError(f"{error}, in {self.name} within {slab}") from None
                yield slab, velocity


def read_pieces(path: Path, database: Database) -> list[Piece]:
    """What a file holds. This reads no velocities."""
    if not path.is_file():
        raise FileNotFoundError(f"the cutout {path} is not a file")
    with _opened(path) as file:
        _check_own_format(file)
        if names := _numbered(file, r"[vV]elocity_(\d+)"):
            (box, frames), has_coordinates = _giverny_extent(file, list(names)), True
        elif names := _numbered(file, r"u(\d+)"):
            (box, frames), has_coordinates = _web_extent(file, list(names)), False
        else:
            raise ValueError("it has no array named like velocity_0001, Velocity_0001 or u00000")
        is_inside = all(
            0 <= span.start < span.stop <= size for span, size in zip(box, database.whole.shape, strict=True)
        )
        if not (is_inside and 1 <= frames[0] <= frames[-1] <= FRAMES):
            raise ValueError(f"{box} at frames {frames[0]}:{frames[-1]} is outside the channel")
        for name in names.values():
            if file[name].shape != (*box.shape, 3):
                raise ValueError(f"{name} has the shape {file[name].shape}, but {box} without strides is expected")
        if has_coordinates:
            database.check_coordinates(box, file)
    return [Piece(path, name, frame, box) for frame, name in zip(frames, names.values(), strict=True)]


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        if not h5py.is_hdf5(path):
            with path.open("rb") as stream:
                is_page = stream.read(256).lstrip().startswith(b"<")
            raise ValueError("it is a web page, saved by a download that failed" if is_page else "it is not HDF5")
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"cannot use the cutout {path}: {' '.join(str(error).split())}") from error


def _check_own_format(file: h5py.File) -> None:
    if file.attrs.get("format") != FORMAT:
        return
    if (version := file.attrs["format_version"]) != FORMAT_VERSION:
        raise ValueError(f"it has format version {version}, not {FORMAT_VERSION}")
    if file[POINTS_LEFT][()]:
        raise ValueError("its download is unfinished")


def _numbered(file: h5py.File, pattern: str) -> dict[int, str]:
    return dict(sorted((int(match[1]), name) for name in file if (match := re.fullmatch(pattern, name))))


def _giverny_extent(file: h5py.File, numbers: list[int]) -> tuple[Box, range]:
    """Attributes count from 1 and include both ends, and arrays are named by frame."""

    def attribute(name: str) -> Any:
        if name not in file.attrs:
            raise ValueError(f"it lacks the attribute {name}")
        value = np.asarray(file.attrs[name]).item()
        return value.decode() if isinstance(value, bytes) else value

    if (dataset := attribute("dataset")) != "channel":
        raise ValueError(f"it is from the dataset {dataset!r}, not 'channel'")
    for name in ("x_step", "y_step", "z_step", "filterWidth"):
        if attribute(name) != 1:
            raise ValueError(
                f"its {name} is {attribute(name)}, not 1: strides alias, and only raw points can be filtered"
            )
    frames = range(int(attribute("t_start")), int(attribute("t_end")) + 1, int(attribute("t_step")))
    if list(frames) != numbers:
        raise ValueError(f"its arrays are not the frames {frames.start}:{frames.stop - 1}:{frames.step} that it names")
    return Box(*(range(int(attribute(f"{axis}_start")) - 1, int(attribute(f"{axis}_end"))) for axis in "zyx")), frames


def _web_extent(file: h5py.File, numbers: list[int]) -> tuple[Box, range]:
    """`_start` and `_size` are (t, x, y, z) and count from 0. Arrays are named by t, or by ten times t."""
    start, size = (np.ravel(file[name] if name in file else file.attrs[name]).tolist() for name in ("_start", "_size"))
    if not len(start) == len(size) == 4:
        raise ValueError("its _start and _size should each be (t, x, y, z)")
    t, x, y, z = (range(int(first), int(first + count)) for first, count in zip(start, size, strict=True))
    if numbers not in (list(t), [10 * each for each in t]):
        raise ValueError("the names of its arrays do not agree with _start and _size, so their times are unknown")
    return Box(z, y, x), range(t.start + 1, t.stop + 1)
