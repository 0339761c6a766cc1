"""A set of filtered DNS frames: one HDF5 file, written and read a frame at a time."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np
import torch
from torch import Tensor

FORMAT, FORMAT_VERSION = "eddywall-trajectories", 1

type Part = Literal["train", "validation"]
PARTS: tuple[Part, ...] = ("train", "validation")


@dataclass(frozen=True, kw_only=True)
class Description:
    """The flow that the frames show, at a bulk velocity of 1."""

    modes: tuple[int, int, int]
    box: tuple[float, float]
    viscosity: float
    re_tau: float
    frame_velocity: float
    interval: float  # between frames
    provenance: str  # JSON


@dataclass(frozen=True)
class DataSet:
    """An open file whose contents match its checksum."""

    name: str
    sha256: str
    description: Description
    file: h5py.File

    def length(self, part: Part) -> int:
        return len(self.file[part]["time"])

    def frames(self, part: Part, numbers: Iterable[int]) -> Tensor:
        """Velocities, as a batch of flows: [3, number, y, kz, kx]."""
        velocity = self.file[part]["velocity"]
        return torch.from_numpy(np.stack([velocity[number] for number in numbers], axis=1))


def write_data_set(
    path: Path, description: Description, times: Mapping[Part, Sequence[float]], frames: Iterable[Tensor]
) -> None:
    """`frames` are those of all `PARTS` in turn. The checksum goes in last, so a partial file has none."""
    (nx, ny, nz), remaining = description.modes, iter(frames)
    # Through a Python file a full disk is an OSError, where HDF5's own driver may crash.
    with path.open("w+b") as stream, h5py.File(stream, "w") as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, **asdict(description))
        for part in PARTS:
            file[f"{part}/time"] = np.array(times[part])
            velocity = file[part].create_dataset("velocity", (len(times[part]), 3, ny, nz, nx // 2), np.complex64)
            for number in range(len(velocity)):
                velocity[number] = next(remaining).to(torch.complex64).numpy()
        file.attrs["sha256"] = _checksum(file)


@contextmanager
def open_data_set(path: Path) -> Iterator[DataSet]:
    """Reads the file through once, to check it."""
    if not path.is_file():
        raise FileNotFoundError(
            f"the data set {path} is not a file; `eddywall data filter`, `import` or `stream` makes one"
        )
    with _reading(path):
        file = h5py.File(path, "r", locking=False)
    with file:
        with _reading(path):
            kind, version = file.attrs.get("format"), file.attrs.get("format_version")
        if (kind, version) != (FORMAT, FORMAT_VERSION):
            raise ValueError(f"{path} is not a filtered data set of format version {FORMAT_VERSION}")
        with _reading(path):
            if file.attrs["sha256"] != _checksum(file):
                raise ValueError("it does not match its checksum")
        yield DataSet(path.name, file.attrs["sha256"], _description(file), file)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a whole data set ({error})") from error


def _description(file: h5py.File) -> Description:
    values: dict[str, Any] = {name: np.asarray(file.attrs[name]).tolist() for name in Description.__annotations__}
    values.update(modes=tuple(values["modes"]), box=tuple(values["box"]))
    return Description(**values)


def _checksum(file: h5py.File) -> str:
    digest = hashlib.sha256(json.dumps(asdict(_description(file))).encode())
    for part in PARTS:
        digest.update(file[part]["time"][()].tobytes())
        for frame in file[part]["velocity"]:
            digest.update(frame.tobytes())
    return digest.hexdigest()
