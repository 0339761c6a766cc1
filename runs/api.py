"""The Python interface. Under mpirun every rank makes the same calls."""

from collections.abc import Sequence
from pathlib import Path

import torch

from eddywall.runs.driver import assembly
from eddywall.runs.driver.job import run_case
from eddywall.runs.driver.start import find_start, first_velocity
from eddywall.runs.launch import abort_on_failure, start_mpi
from eddywall.runs.training.command import train
from eddywall.solver.closure import Closure
from eddywall.solver.ranks import Ranks
from eddywall.solver.simulation import Simulation

__all__ = ["build_simulation", "run", "train"]


@torch.no_grad()
def build_simulation(
    case: str | Path,
    overrides: Sequence[str] = (),
    *,
    closure: Closure | None = None,
    weights: str | Path | None = None,
) -> Simulation:
    """A case at t = 0, to be stepped by hand. The arguments are those of `run`."""
    ranks = Ranks(start_mpi())
    parts = assembly.gather_parts(case, overrides, ranks, closure=closure, weights=weights)
    start = find_start(parts.case, ranks, say=lambda _: None)
    simulation = assembly.build_simulation(parts, ranks)
    simulation.engine.set_velocity(first_velocity(start, simulation.grid, simulation.flow, parts.case.seed))
    return simulation


def run(
    case: str | Path,
    out: str | Path,
    overrides: Sequence[str] = (),
    *,
    resume: bool = False,
    closure: Closure | None = None,
    weights: str | Path | None = None,
) -> None:
    """`eddywall run`. Your own `closure` takes the place of `closure.model`, and is filled from the file `weights`."""
    comm = start_mpi()
    with abort_on_failure(comm):
        run_case(case, Path(out), overrides, resume=resume, ranks=Ranks(comm), closure=closure, weights=weights)
