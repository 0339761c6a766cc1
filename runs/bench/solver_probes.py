"""The cost of steps, of whole runs, and of what a run does between its steps."""

import itertools
import json
from pathlib import Path

import torch

from eddywall.runs.api import build_simulation
from eddywall.runs.bench.meters import MemoryMeter, seconds
from eddywall.runs.bench.plan import Probe
from eddywall.runs.driver import assembly
from eddywall.runs.driver.folder import SUMMARY_FILE
from eddywall.runs.driver.job import run_case, save
from eddywall.runs.driver.loop import STEPS_PER_READING, STEPS_PER_SAMPLE, Run
from eddywall.runs.driver.results import Results
from eddywall.runs.driver.stopping import StopRequest
from eddywall.runs.launch import start_mpi
from eddywall.runs.schema import Case, load_case
from eddywall.solver.fourier import dealiased_shape, to_grid, to_modes
from eddywall.solver.grid import Grid
from eddywall.solver.moments import plane_moments
from eddywall.solver.ranks import Ranks
from eddywall.solver.simulation import Simulation
from eddywall.solver.time_scheme import SPALART_MOSER_ROGERS

DT = 1e-3  # stable on every grid of the plan
TINY = (8, 8, 8)  # a flow this small loads every library and kernel, which then count as start-up memory
POINTS_IN_CACHE = 2**15


def probe_case(probe: Probe, *overrides: str) -> Case:
    return load_case(probe.case, [*probe.overrides(), *overrides])


def _simulation(probe: Probe) -> Simulation:
    return build_simulation(probe.case, probe.overrides())


def step(probe: Probe, scratch: Path) -> dict[str, float]:
    _simulation(probe._replace(modes=TINY)).step(DT)
    memory = MemoryMeter(probe.device)
    simulation = _simulation(probe)
    record = {"seconds": seconds(lambda: simulation.step(DT)), **memory.reading()}
    if probe.backend == "torch" and probe.closure == "none":
        record["fft_share"] = _transform_seconds(simulation.grid) / record["seconds"]
    return record


def _transform_seconds(grid: Grid) -> float:
    """A step's transforms alone: each stage takes six fields to the dealiased grid and brings three back."""
    nx, ny, nz = grid.modes
    planes = ny if grid.device.type == "cuda" else min(ny, max(1, POINTS_IN_CACHE // (nx * nz)))
    fields = torch.randn(6, planes, nz, nx // 2, dtype=grid.dtype.to_complex(), device=grid.device)
    shape = dealiased_shape(nz, nx)
    return seconds(lambda: to_modes(to_grid(fields, shape)[:3], (nz, nx))) * len(SPALART_MOSER_ROGERS) * ny / planes


def new_dt(probe: Probe, scratch: Path) -> dict[str, float]:
    simulation, steps = _simulation(probe), itertools.cycle((DT, 2 * DT))
    return {"seconds": seconds(lambda: simulation.step(next(steps)))}


def run(probe: Probe, scratch: Path) -> dict[str, float]:
    """Per h / U_b, statistics included, over the last two thirds of the run."""
    ranks = Ranks(start_mpi())
    out = ranks.share(scratch)[0]
    for end in (probe.length / 3, probe.length):
        overrides = [*probe.overrides(), "time.average_from=0", f"time.end={end}"]
        run_case(probe.case, out, overrides, resume=True, ranks=ranks)
    if ranks.rank > 0:
        return {}
    summary = json.loads((out / SUMMARY_FILE).read_text())
    cost, per_step = summary["seconds_per_time_unit"], summary["seconds_per_step"]
    return {"seconds": cost, "seconds_per_step": per_step, "mean_dt": per_step / cost}


def _averaging_run(probe: Probe) -> Run:
    """Long enough to hold a dozen batches."""
    case = probe_case(probe, "time.average_from=0", f"time.dt={DT}", f"time.end={12 * STEPS_PER_SAMPLE * DT}")
    run = Run(case, _simulation(probe))
    for _ in run.advance(StopRequest(None)):
        pass
    return run


def statistics(probe: Probe, scratch: Path) -> dict[str, float]:
    """Per step: the readings that control dt, and the samples."""
    run = _averaging_run(probe)
    simulation, velocity = run.simulation, run.velocity()

    def sample() -> None:
        run.accumulator.hold(plane_moments(simulation.grid, velocity), simulation.mean_stress)
        run.accumulator.elapse(DT)

    reading = seconds(lambda: run.monitor.read(simulation.velocity()))
    return {"seconds": reading / STEPS_PER_READING + seconds(sample) / STEPS_PER_SAMPLE}


def checkpoint(probe: Probe, scratch: Path) -> dict[str, float]:
    run = _averaging_run(probe)
    results = Results(scratch, run, *assembly.case_closure(run.case))

    def save_as_new() -> None:
        run.clock.steps += 1
        save(run, results)

    return {"seconds": seconds(save_as_new)}
