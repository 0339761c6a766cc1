"""One launch of a case: check everything, start or resume, step, and write."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import torch

from eddywall.postprocess.ensemble import member_folder
from eddywall.runs.driver import assembly, checkpoints, snapshots
from eddywall.runs.driver.fields import SavedField
from eddywall.runs.driver.folder import CHECKPOINT_FOLDER, locked
from eddywall.runs.driver.loop import Run
from eddywall.runs.driver.progress import Display
from eddywall.runs.driver.results import Results
from eddywall.runs.driver.resume import Resumption, find_resumption
from eddywall.runs.driver.start import find_start, first_velocity
from eddywall.runs.driver.stopping import StopRequest
from eddywall.runs.launch import together
from eddywall.runs.schema import Case
from eddywall.solver.closure import Closure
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
    closure: Closure | None = None,
    weights: str | Path | None = None,
) -> None:
    """Run a case into the folder `out`. Every rank calls this, and a `RunError` is raised on all of them.

    The members of an ensemble follow one by one, each a whole run in a folder of its own.
    """
    ranks = ranks or Ranks()
    display = Display(silent=ranks.rank > 0)
    parts = assembly.gather_parts(name_or_path, overrides, ranks, closure=closure, weights=weights)
    stop = StopRequest(parts.case.time.wall_clock_limit)

    with ExitStack() as held:
        with together(ranks):
            if ranks.rank == 0:
                held.enter_context(locked(out, display.say))
        if (case := _launch(parts, out, ranks, stop, display, resume=resume)) is None:
            return
        for draw in range(1, (case.closure.members or 0) + 1):
            display.say(f"Member {draw} of {case.closure.members}:")
            with together(ranks):
                member, folder = assembly.member_parts(parts._replace(case=case), draw), member_folder(out, draw)
                folder.mkdir(parents=True, exist_ok=True)
            if _launch(member, folder, ranks, stop, display, resume=resume) is None:
                return


def _launch(
    parts: assembly.Parts, out: Path, ranks: Ranks, stop: StopRequest, display: Display, *, resume: bool
) -> Case | None:
    """The case as it ran, or nothing if it stopped before its end."""
    resumption = find_resumption(parts.case, parts.contents, out, ranks, resume=resume, say=display.say)
    start = None if resumption else find_start(parts.case, ranks, display.say)
    case = resumption.case if resumption else parts.case.averaged_from(parts.case.average_from)
    _announce(display, case, ranks, parts.device, resumption)
    with stop.listening():
        simulation = assembly.build_simulation(parts, ranks)
        _set_velocity(simulation, resumption, start, case.seed)
        run = Run(case, simulation, parts.contents, resumption.state if resumption else None)
        _drive(run, Results(out, run, parts.closure, parts.training), stop, display)
    return case if run.is_finished else None


def _set_velocity(simulation: Simulation, resumption: Resumption | None, start: SavedField | None, seed: int) -> None:
    if resumption is None:
        velocity = first_velocity(start, simulation.grid, simulation.flow, seed)
    else:
        with together(simulation.grid.ranks):
            velocity = resumption.checkpoint.velocity(simulation.grid)
    simulation.engine.set_velocity(velocity)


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
        grid, flow, sha256 = run.simulation.grid, run.simulation.flow, run.contents.closure_sha256
        snapshots.write_snapshot(out, run.case, grid, flow, run.velocity(), time=run.clock.time, closure_sha256=sha256)


def save(run: Run, results: Results) -> None:
    """Write a checkpoint, then the results so far. Every rank calls this."""
    state, simulation = run.state(), run.simulation
    checkpoints.write_checkpoint(
        results.out / CHECKPOINT_FOLDER, simulation.grid, simulation.flow, run.velocity(), state
    )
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
        display.say(f"Resuming from {resumption.checkpoint.folder}, at t = {resumption.state.clock.time:g}.")
    if case.average_from < end:
        display.say(f"Running to t = {end:g}, and averaging from t = {case.average_from:g}.")
    else:
        display.say(
            f"Warning: time.average_from = {case.average_from:g} is not before time.end = {end:g}, so this run takes "
            "no averages and cannot be scored. Lower time.average_from, or extend the run later with --resume."
        )
