"""Checkpoints: saved fields that also hold the state of their run. The newest two are kept."""

import shutil
from collections.abc import Callable
from pathlib import Path

import h5py
from torch import Tensor

from eddywall.runs.driver import fields
from eddywall.runs.driver.state import RunState, read_state, write_state
from eddywall.runs.launch import RunError, together
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid
from eddywall.solver.ranks import Ranks

KEPT = 2


def saved_checkpoints(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(folder.glob("step-" + "[0-9]" * 10), reverse=True)


def write_checkpoint(folder: Path, grid: Grid, flow: Flow, velocity: Tensor, state: RunState) -> None:
    """Every rank calls this with its own columns."""
    field = fields.SavedField(
        folder=folder / f"step-{state.clock.steps:010d}",
        format=fields.CHECKPOINT_FORMAT,
        time=state.clock.time,
        modes=grid.modes,
        frame_velocity=flow.frame_velocity,
        case=state.case,
        closure_sha256=state.contents.closure_sha256,
    )
    fields.write_field(field, grid, velocity, lambda file: write_state(file, state))
    with together(grid.ranks):
        if grid.ranks.rank == 0:
            for old in saved_checkpoints(folder)[KEPT:]:
                shutil.rmtree(old.rename(folder / fields.PARTIAL_FOLDER))


def newest_sound_checkpoint(folder: Path, ranks: Ranks, say: Callable[[str], None]) -> fields.SavedField:
    """Every rank calls this, and checks its share of the files."""
    for checkpoint in saved_checkpoints(folder):
        try:
            with together(ranks):
                fields.verify(checkpoint, ranks)
        except RunError as error:
            say(f"The checkpoint {checkpoint} is damaged: {error}")
        else:
            with together(ranks):
                return fields.read_field(checkpoint)
    raise RunError(f"{folder} holds no sound checkpoint")


def set_aside_newer(checkpoint: Path) -> None:
    """Take the damaged checkpoints that were passed over out of the rotation."""
    for damaged in saved_checkpoints(checkpoint.parent):
        if damaged > checkpoint:
            target = damaged.with_name(f"damaged-{damaged.name}")
            shutil.rmtree(target, ignore_errors=True)
            damaged.rename(target)


def read_run_state(checkpoint: Path) -> RunState:
    with h5py.File(checkpoint / fields.STATE_FILE, "r", locking=False) as file:
        return read_state(file)
