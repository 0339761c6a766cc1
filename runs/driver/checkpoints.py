"""Checkpoints: a folder for each, with one file of velocity from every rank, renamed into place once it is whole."""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import Tensor

from eddywall.postprocess.hdf5 import new_file
from eddywall.runs.driver.folder import flush
from eddywall.runs.driver.state import RunState, read_state, write_state
from eddywall.runs.launch import RunError, together
from eddywall.solver.grid import Grid
from eddywall.solver.ranks import Ranks

KEPT = 2
STATE_FILE, CHECKSUM_FILE, PARTIAL_FOLDER = "state.h5", "SHA256SUMS", "partial"
VELOCITY_FILE = re.compile(r"velocity-kx(\d+)-(\d+)\.h5")


def saved_checkpoints(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(folder.glob("step-" + "[0-9]" * 10), reverse=True)


def write_checkpoint(folder: Path, grid: Grid, velocity: Tensor, state: RunState) -> None:
    """Every rank calls this with its own columns."""
    write_velocity(folder / f"step-{state.clock.steps:010d}", grid, velocity, lambda file: write_state(file, state))
    with together(grid.ranks):
        if grid.ranks.rank == 0:
            for old in saved_checkpoints(folder)[KEPT:]:
                shutil.rmtree(old.rename(folder / PARTIAL_FOLDER))


def write_velocity(target: Path, grid: Grid, velocity: Tensor, describe: Callable[[h5py.File], None]) -> None:
    """Make the folder `target`. Every rank calls this with its first columns, all or some or none."""
    ranks, partial, first_kx = grid.ranks, target.with_name(PARTIAL_FOLDER), grid.kx_block.start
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
                describe(file)
        lines = "".join(f"{_sha256(path)}  {path.name}\n" for path in paths)
    everyones = ranks.comm.allgather(lines) if ranks.comm else [lines]
    with together(ranks):
        if ranks.rank == 0:
            _publish(partial, "".join(everyones), target)


@contextmanager
def _flushed_file(path: Path) -> Iterator[h5py.File]:
    with new_file(path) as file:
        yield file
    flush(path)


def _publish(partial: Path, checksums: str, target: Path) -> None:
    (partial / CHECKSUM_FILE).write_text(checksums)
    flush(partial / CHECKSUM_FILE)
    flush(partial)
    partial.rename(target)
    flush(target.parent)


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def newest_sound_checkpoint(folder: Path, ranks: Ranks, say: Callable[[str], None]) -> Path:
    """Every rank calls this, and checks its share of the files."""
    for checkpoint in saved_checkpoints(folder):
        try:
            with together(ranks):
                verify(checkpoint, ranks)
            return checkpoint
        except RunError as error:
            say(f"The checkpoint {checkpoint} is damaged: {error}")
    raise RunError(f"--resume: {folder} holds no sound checkpoint")


def verify(checkpoint: Path, ranks: Ranks) -> None:
    """Check this rank's share of the files that `write_velocity` wrote."""
    text = (checkpoint / CHECKSUM_FILE).read_text(errors="replace")
    checksums = {name: checksum for checksum, _, name in (line.partition("  ") for line in text.splitlines())}
    present = {name for name, _ in _velocity_files(checkpoint)} | {STATE_FILE}
    if checksums.keys() != present or len(present) < 2:
        raise ValueError(f"its files are not those that {CHECKSUM_FILE} lists")
    for name in sorted(present)[ranks.rank :: ranks.size]:
        if _sha256(checkpoint / name) != checksums[name]:
            raise ValueError(f"{name} does not match its checksum")


def set_aside_newer(checkpoint: Path) -> None:
    """Take the damaged checkpoints that were passed over out of the rotation."""
    for damaged in saved_checkpoints(checkpoint.parent):
        if damaged > checkpoint:
            target = damaged.with_name(f"damaged-{damaged.name}")
            shutil.rmtree(target, ignore_errors=True)
            damaged.rename(target)


def read_run_state(checkpoint: Path) -> RunState:
    with h5py.File(checkpoint / STATE_FILE, "r", locking=False) as file:
        return read_state(file)


def read_velocity(checkpoint: Path, grid: Grid) -> Tensor:
    """This rank's columns, from however many ranks wrote them."""
    wanted, parts = grid.kx_block, []
    for name, block in _velocity_files(checkpoint):
        start, stop = max(block.start, wanted.start), min(block.stop, wanted.stop)
        if start < stop:
            with h5py.File(checkpoint / name, "r", locking=False) as file:
                parts.append(file["velocity"][start - block.start : stop - block.start])
    if sum(map(len, parts)) != wanted.stop - wanted.start:
        raise ValueError(f"{checkpoint} lacks part of the velocity")
    columns = torch.from_numpy(np.concatenate(parts)).permute(1, 2, 3, 0)
    return columns.to(grid.device, grid.dtype.to_complex()).contiguous()


def _velocity_files(checkpoint: Path) -> list[tuple[str, range]]:
    """Their names and blocks of kx, in the order of kx."""
    matches = filter(None, (VELOCITY_FILE.fullmatch(path.name) for path in checkpoint.iterdir()))
    return sorted(
        ((match[0], range(int(match[1]), int(match[2]))) for match in matches), key=lambda file: file[1].start
    )
