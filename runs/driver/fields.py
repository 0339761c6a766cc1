"""A velocity field on disk: a folder with one file from every rank, renamed into place once it is whole.

Checkpoints and snapshots are both such folders.
"""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch import Tensor

from eddywall.postprocess.files import flush, sha256, write_bytes
from eddywall.postprocess.hdf5 import new_file
from eddywall.runs.launch import together
from eddywall.solver.grid import Grid
from eddywall.solver.ranks import Ranks

CHECKPOINT_FORMAT, SNAPSHOT_FORMAT, FORMAT_VERSION = "eddywall-checkpoint", "eddywall-snapshot", 1
STATE_FILE, CHECKSUM_FILE, PARTIAL_FOLDER = "state.h5", "SHA256SUMS", "partial"
VELOCITY_FILE = re.compile(r"velocity-kx(\d+)-(\d+)\.h5")


@dataclass(frozen=True, kw_only=True)
class SavedField:
    folder: Path
    format: str
    time: float
    modes: tuple[int, int, int]  # as stored
    frame_velocity: float
    case: dict[str, Any]
    closure_sha256: str | None

    def columns(self, kx: slice, y: slice = slice(None)) -> Tensor:
        """What it holds of a block of kx, however many ranks wrote it: [3, y, kz, kx]."""
        parts: list[np.ndarray] = []
        for name, block in _velocity_files(self.folder):
            start, stop = (min(max(0, edge - block.start), len(block)) for edge in (kx.start, kx.stop))
            if start < stop or not parts:
                with h5py.File(self.folder / name, "r", locking=False) as file:
                    parts.append(file["velocity"][start:stop, :, y])
        return torch.from_numpy(np.concatenate(parts)).permute(1, 2, 3, 0)

    def velocity(self, grid: Grid) -> Tensor:
        """This rank's columns, in the precision of `grid` and on its device."""
        return self.columns(grid.kx_block).to(grid.device, grid.dtype.to_complex()).contiguous()


def write_field(
    field: SavedField, grid: Grid, velocity: Tensor, add: Callable[[h5py.File], None] | None = None
) -> None:
    """Every rank calls this with its first columns: all, some or none. `add` puts more into the state file."""
    ranks, partial, first_kx = grid.ranks, field.folder.with_name(PARTIAL_FOLDER), grid.kx_block.start
    with together(ranks):
        if ranks.rank == 0:
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
    with together(ranks):
        paths = []
        if count := velocity.shape[-1]:
            paths.append(partial / f"velocity-kx{first_kx}-{first_kx + count}.h5")
            with _flushed_file(paths[-1]) as file:
                file["velocity"] = velocity.permute(3, 0, 1, 2).contiguous().cpu().numpy()
        if ranks.rank == 0:
            paths.append(partial / STATE_FILE)
            with _flushed_file(paths[-1]) as file:
                _describe(file, field)
                if add is not None:
                    add(file)
        lines = "".join(f"{sha256(path)}  {path.name}\n" for path in paths)
    checksums = "".join(ranks.share(lines))
    with together(ranks):
        if ranks.rank == 0:
            _publish(partial, checksums, field.folder)


@contextmanager
def _flushed_file(path: Path) -> Iterator[h5py.File]:
    with new_file(path) as file:
        yield file
    flush(path)


def _describe(file: h5py.File, field: SavedField) -> None:
    file.attrs.update(format=field.format, format_version=FORMAT_VERSION, eddywall_version=version("eddywall"))
    file.attrs.update(time=field.time, modes=field.modes, closure_sha256=field.closure_sha256 or "")
    file.attrs.update(frame_velocity=field.frame_velocity, frame_shift=field.frame_velocity * field.time)
    file["case"] = json.dumps(field.case)


def _publish(partial: Path, checksums: str, target: Path) -> None:
    write_bytes(partial / CHECKSUM_FILE, checksums.encode())
    flush(partial / CHECKSUM_FILE)
    flush(partial)
    partial.rename(target)
    flush(target.parent)


def verify(folder: Path, ranks: Ranks) -> None:
    """Check this rank's share of the files."""
    text = (folder / CHECKSUM_FILE).read_text(errors="replace")
    checksums = {name: checksum for checksum, _, name in (line.partition("  ") for line in text.splitlines())}
    present = {name for name, _ in _velocity_files(folder)} | {STATE_FILE}
    if checksums.keys() != present or len(present) < 2:
        raise ValueError(f"its files are not those that {CHECKSUM_FILE} lists")
    for name in sorted(present)[ranks.rank :: ranks.size]:
        if sha256(folder / name) != checksums[name]:
            raise ValueError(f"{name} does not match its checksum")


def read_field(folder: Path) -> SavedField:
    """Describe a folder that has been verified."""
    with h5py.File(folder / STATE_FILE, "r", locking=False) as file:
        attributes = file.attrs
        if (found := attributes["format_version"]) > FORMAT_VERSION:
            raise ValueError(f"{folder} has format version {found}; this eddywall reads {FORMAT_VERSION}")
        field = SavedField(
            folder=folder,
            format=attributes["format"],
            time=float(attributes["time"]),
            modes=tuple(attributes["modes"].tolist()),
            frame_velocity=float(attributes["frame_velocity"]),
            case=json.loads(file["case"][()]),
            closure_sha256=attributes["closure_sha256"] or None,
        )
    if [kx for _, block in _velocity_files(folder) for kx in block] != list(range(field.modes[0] // 2)):
        raise ValueError(f"{folder} lacks part of the velocity")
    return field


def open_field(folder: Path, ranks: Ranks | None = None) -> SavedField:
    """Verify a folder, and describe it."""
    try:
        verify(folder, ranks or Ranks())
    except (ValueError, OSError) as error:
        raise ValueError(f"{folder} is damaged: {error}") from error
    return read_field(folder)


def _velocity_files(folder: Path) -> list[tuple[str, range]]:
    """Their names and blocks of kx, in the order of kx."""
    matches = filter(None, (VELOCITY_FILE.fullmatch(path.name) for path in folder.iterdir()))
    return sorted(
        ((match[0], range(int(match[1]), int(match[2]))) for match in matches), key=lambda file: file[1].start
    )
