"""One launch of a case: check everything, start or resume, step, and write."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import torch

from eddywall.runs.driver import assembly, checkpoints, snapshots
from eddywall.runs.driver.folder import CHECKPOINT_FOLDER, locked
from eddywall.runs.driver.loop import Run
from eddywall.runs.driver.progress import Display
from eddywall.runs.driver.results import Results
from eddywall.runs.driver.resume import Resumption, find_resumption
from eddywall.runs.driver.state import Contents
from eddywall.runs.driver.stopping import StopRequest
from eddywall.runs.launch import together
from eddywall.runs.schema import Case, load_case
from eddywall.solver.initial import turbulent_start
from eddywall.solver.ranks import Ranks
from eddywall.solver.simulation import Simulation


@torch.no_grad()
def run_case(
    name_or_path: str | Path,
    out: Path,
    overrides: Sequence[str] = (),
    *,
    resume: bool = False,
    ranks: Ranks | None = None,
) -> None:
    """Run a case into the folder `out`. Every rank calls this, and a `RunError` is raised on all of them."""
    ranks = ranks or Ranks()
    display = Display(silent=ranks.rank > 0)
    local_rank, local_size = assembly.host_ranks(ranks)
    with together(ranks):
        case = load_case(name_or_path, overrides)
        device = assembly.choose_device(case, local_rank)
        assembly.check_feasible(case, ranks, local_size, device)
        closure, training = assembly.case_closure(case)
        contents = Contents(training.sha256 if training else None, case.walls.mask_identity())
    stop = StopRequest(case.time.wall_clock_limit)

    with ExitStack() as held:
        with together(ranks):
            if ranks.rank == 0:
                held.enter_context(locked(out, display.say))
        resumption = find_resumption(case, contents, out, ranks, resume=resume, say=display.say)
        case = resumption.case if resumption else case.averaged_from(case.average_from)
        _announce(display, case, ranks, device, resumption)
        held.enter_context(stop.listening())
        run = _start(case, Simulation(assembly.build_engine(case, ranks, device), closure), contents, resumption)
        _drive(run, Results(out, run, closure, training), stop, display)


def _start(case: Case, simulation: Simulation, contents: Contents, resumption: Resumption | None) -> Run:
    grid = simulation.grid
    if resumption is None:
        simulation.engine.set_velocity(turbulent_start(grid, simulation.flow, case.seed))
        return Run(case, simulation, contents)
    with together(grid.ranks):
        velocity = checkpoints.read_velocity(resumption.checkpoint, grid)
    simulation.engine.set_velocity(velocity)
    return Run(case, simulation, contents, resumption.state)


def _drive(run: Run, results: Results, stop: StopRequest, display: Display) -> None:
    end = run.case.time.end
    display.warn(results.warnings())
    if run.is_finished and not results.are_complete():  # the last launch died between checkpoint and results
        results.write(run.state())
    snapshots.discard_snapshots(
        results.out, run.simulation.grid.ranks, after=run.snapshots.latest(run.clock.time) if run.clock.steps else -1
    )
    if not run.clock.steps:
        _take_due_snapshot(run, results.out)
    with display.following(end):
        for is_checkpoint_due in run.advance(stop):
            display.show(run.latest, end=end, viscosity=results.viscosity, timing=run.timing)
            display.warn(run.warnings)
            _take_due_snapshot(run, results.out)  # first, so that no checkpoint is ahead of the snapshots
            if is_checkpoint_due:
                save(run, results)
    display.warn(results.warnings())
    if run.is_finished:
        display.say(f"Finished at t = {end:g} after {run.clock.steps} steps. The results are in {results.out}.")
    else:
        display.say(f"Stopped at t = {run.clock.time:g} of {end:g}, with a checkpoint. Add --resume to go on.")


def _take_due_snapshot(run: Run, out: Path) -> None:
    if run.snapshots.is_due(run.clock.time):
        simulation = run.simulation
        snapshots.write_snapshot(out, run.case, simulation.grid, simulation.flow, run.velocity(), run.clock.time)


def save(run: Run, results: Results) -> None:
    """Write a checkpoint, then the results so far. Every rank calls this."""
    state = run.state()
    checkpoints.write_checkpoint(results.out / CHECKPOINT_FOLDER, run.simulation.grid, run.velocity(), state)
    results.write(state)


def _announce(display: Display, case: Case, ranks: Ranks, device: torch.device, resumption: Resumption | None) -> None:
    flow, solver, end = case.flow, case.solver, case.time.end
    drive = f"Re_bulk {flow.re_bulk:g}" if flow.re_bulk else f"Re_tau {flow.re_tau:g}"
    display.say(
        f"{drive}, box {flow.box[0]:.4g} x {flow.box[1]:.4g}, modes {'x'.join(map(str, case.grid.modes))}, "
        f"closure {case.closure.model}; {solver.backend} in {solver.precision} on {device.type}, "
        f"{ranks.size} rank{'s' * (ranks.size > 1)}"
    )
    if resumption:
        display.say(f"Resuming from {resumption.checkpoint}, at t = {resumption.state.clock.time:g}.")
    if case.average_from < end:
        display.say(f"Running to t = {end:g}, and averaging from t = {case.average_from:g}.")
    else:
        display.say(
            f"Warning: time.average_from = {case.average_from:g} is not before time.end = {end:g}, so this run takes "
            "no averages and cannot be scored. Lower time.average_from, or extend the run later with --resume."
        )
