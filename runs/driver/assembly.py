"""Checks that a case can run on this machine, and builds its simulation."""

import importlib.util
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from eddywall.closure.catalogue import is_corrector, load_closure, weights_path
from eddywall.closure.corrector.simulation import CorrectedSimulation
from eddywall.closure.corrector.storage import Corrector
from eddywall.closure.weights import Provenance, unrecorded_training
from eddywall.runs.driver.corrected import open_corrector
from eddywall.runs.driver.state import Contents
from eddywall.runs.launch import RunError, together
from eddywall.runs.schema import Case, load_case
from eddywall.runs.settings import blaming
from eddywall.solver.closure import Closure
from eddywall.solver.dedalus_backend.layout import check_ranks
from eddywall.solver.devices import deal_device
from eddywall.solver.engine import Engine, TorchEngine
from eddywall.solver.grid import Grid
from eddywall.solver.periodic.grid import PeriodicGrid
from eddywall.solver.periodic.mask import mask_planes
from eddywall.solver.ranks import Ranks
from eddywall.solver.simulation import Simulation

NUMBERS_PER_MODE = {"torch": 100, "penalized": 125, "dedalus": 440}
BYTES_PER_MATRIX_ENTRY = 100  # every rank holds a dozen dense float64 matrices of ny x ny
CONTAINER_MEMORY_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


class Parts(NamedTuple):
    """A case that can run here, with all that it names."""

    case: Case
    device: torch.device
    closure: Closure | None
    training: Provenance | None
    contents: Contents
    corrector: Corrector | None


def gather_parts(
    name_or_path: str | Path,
    overrides: Sequence[str],
    ranks: Ranks,
    *,
    closure: Closure | None = None,
    weights: str | Path | None = None,
) -> Parts:
    """Every rank calls this. A `closure` of the caller's own, or its `weights`, replace `closure.model`."""
    hosts = ranks.share(os.uname().nodename)
    local_rank, local_size = hosts[: ranks.rank].count(hosts[ranks.rank]), hosts.count(hosts[ranks.rank])
    with together(ranks):
        case = load_case(name_or_path, overrides)
        if closure is not None or weights is not None:
            case = case.with_closure(model=str(weights or type(closure).__name__))
        device, corrector = deal_device(case.solver.device, local_rank, "solver.device"), None
        with blaming("closure.model"):
            if closure is not None and weights is None:
                if case.closure.members or case.closure.draw:
                    raise ValueError("only a weights file holds a posterior to draw from")
                training: Provenance | None = unrecorded_training(closure)
            elif closure is None and is_corrector(case.closure.model):
                case, corrector, training = open_corrector(case, weights_path(case.closure.model))
            else:
                if case.closure.members:
                    load_closure(case.closure.model, closure, draw=1)
                closure, training = load_closure(case.closure.model, closure, draw=case.closure.draw)
        check_feasible(case, ranks, local_size, device)
        start = case.start_from and Path(case.start_from).name
        contents = Contents(training.sha256 if training else None, case.walls.mask_identity(), start)
    if len(set(ranks.share(contents.closure_sha256))) > 1:
        raise RunError("the closure has other weights on each rank: load them from one file, or give torch one seed")
    return Parts(case, device, closure, training, contents, corrector)


def member_parts(parts: Parts, draw: int) -> Parts:
    """One member of the ensemble that `parts` asks for."""
    case = parts.case.with_closure(members=None, draw=draw)
    if parts.corrector is not None:
        return parts._replace(case=case)
    closure, training = case_closure(case, parts.closure)
    if training is None or training.sha256 != parts.contents.closure_sha256:
        raise ValueError(f"closure.model: {case.closure.model} has changed since this run began")
    return parts._replace(case=case, closure=closure)


def build_simulation(parts: Parts, ranks: Ranks) -> Simulation:
    """Its velocity is yet to be set."""
    if parts.corrector is not None:
        draw, dtype = parts.case.closure.draw, getattr(torch, parts.case.solver.precision)
        return CorrectedSimulation(parts.corrector, draw, ranks=ranks, dtype=dtype, device=parts.device)
    return Simulation(build_engine(parts.case, ranks, parts.device), parts.closure)


def check_feasible(case: Case, ranks: Ranks, local_size: int, device: torch.device) -> None:
    nx, ny, _ = case.grid.modes
    if ranks.size > (most := min(nx // 2, ny)):
        raise ValueError(
            f"grid.modes: {list(case.grid.modes)} can be shared by at most min(nx / 2, ny) = {most} ranks, "
            f"not {ranks.size}"
        )
    if case.solver.backend == "dedalus":
        if importlib.util.find_spec("dedalus") is None:
            raise ValueError("solver.backend: Dedalus is not installed; install it, or set solver.backend=torch")
        check_ranks(case.grid.modes, ranks.size)
    _check_memory(case, ranks, local_size, device)
    if case.solver.backend == "penalized":
        _check_walls(case)


def _check_walls(case: Case) -> None:
    axis = case.walls.axis(case.grid.modes[1], float(case.build_flow().viscosity))
    try:
        if (mask := case.walls.obstacles()) is not None:
            mask_planes(mask, case.grid.modes, case.flow.box, axis, slice(0, 0))
    except (ValueError, OSError, EOFError) as error:
        raise ValueError(f"walls.mask: {error}") from error


def _check_memory(case: Case, ranks: Ranks, local_size: int, device: torch.device) -> None:
    solver, modes = case.solver, case.grid.modes
    per_mode = NUMBERS_PER_MODE[solver.backend] * getattr(torch, solver.precision).itemsize
    per_rank = per_mode * math.prod(modes) / ranks.size + BYTES_PER_MATRIX_ENTRY * modes[1] ** 2
    if device.type == "cuda" and solver.backend != "dedalus":
        needed = per_rank * math.ceil(local_size / torch.cuda.device_count())
        place, present = "GPU", torch.cuda.get_device_properties(device).total_memory
    else:
        place, needed, present = "host", per_rank * local_size, _host_memory()
    if needed > present:
        raise ValueError(
            f"grid.modes: {list(modes)} needs about {needed / 1e9:,.1f} GB of memory on this {place}, "
            f"which has {present / 1e9:,.1f} GB"
        )


def _host_memory() -> int:
    limits = [path.read_text().strip() for path in CONTAINER_MEMORY_LIMITS if path.is_file()]
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *map(int, filter(str.isdigit, limits))])


def case_closure(case: Case, into: Closure | None = None) -> tuple[Closure | None, Provenance | None]:
    with blaming("closure.model"):
        return load_closure(case.closure.model, into, draw=case.closure.draw)


def build_engine(case: Case, ranks: Ranks, device: torch.device) -> Engine:
    modes, box, flow = case.grid.modes, case.flow.box, case.build_flow()
    if case.solver.backend == "dedalus":
        from eddywall.solver.dedalus_engine import DedalusEngine

        return DedalusEngine(modes, box, flow, ranks=ranks, device=device)
    dtype = getattr(torch, case.solver.precision)
    if case.solver.backend == "torch":
        return TorchEngine(Grid(modes, box, ranks=ranks, dtype=dtype, device=device), flow)
    axis = case.walls.axis(modes[1], float(flow.viscosity))
    grid = PeriodicGrid(modes, box, axis, case.walls.obstacles(), ranks=ranks, dtype=dtype, device=device)
    return TorchEngine(grid, flow, case.solver.time_scheme())
