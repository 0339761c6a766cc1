"""The first velocity of a new run: random eddies, or the field of another run."""

from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from eddywall.runs.driver import checkpoints, fields
from eddywall.runs.driver.folder import CHECKPOINT_FOLDER
from eddywall.runs.launch import RunError, together
from eddywall.runs.schema import Case
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid
from eddywall.solver.initial import turbulent_start
from eddywall.solver.ranks import Ranks
from eddywall.solver.regrid import regrid


def find_start(case: Case, ranks: Ranks, say: Callable[[str], None]) -> fields.SavedField | None:
    """The field that `start_from` names: a checkpoint, a snapshot, or a run's latest. Every rank calls this."""
    if case.start_from is None:
        return None
    folder = Path(case.start_from).expanduser()
    try:
        with together(ranks):
            is_run = bool(checkpoints.saved_checkpoints(folder / CHECKPOINT_FOLDER))
            if not is_run and not (folder / fields.STATE_FILE).is_file():
                raise ValueError(f"{folder} is not the folder of a run, a checkpoint or a snapshot")
            field = None if is_run else fields.open_field(folder, ranks)
        field = field or checkpoints.newest_sound_checkpoint(folder / CHECKPOINT_FOLDER, ranks, say)
    except RunError as error:
        raise RunError(f"start_from: {error}") from None
    say(f"Starting from the field in {field.folder}.")
    return field


def first_velocity(start: fields.SavedField | None, grid: Grid, flow: Flow, seed: int) -> Tensor:
    """Every rank calls this, and gets its own columns."""
    if start is None:
        return turbulent_start(grid, flow, seed)
    with together(grid.ranks):
        columns, axis = start.velocity(grid), Case.model_validate(start.case).axis()
    return regrid(columns, axis, grid, flow)
