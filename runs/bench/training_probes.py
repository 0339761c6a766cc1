"""The cost of differentiating through the solver."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from eddywall.closure.training.rollout import Rollout, Sample
from eddywall.runs.bench.meters import MemoryMeter, seconds
from eddywall.runs.bench.plan import Probe
from eddywall.runs.bench.solver_probes import DT, TINY, probe_case
from eddywall.runs.driver.assembly import case_closure
from eddywall.solver.channel import Channel
from eddywall.solver.closure import Closure
from eddywall.solver.grid import Grid
from eddywall.solver.initial import turbulent_start
from eddywall.solver.subgrid import Subgrid


def _flow(probe: Probe, *, as_batch: bool = False) -> tuple[Closure, Channel, Tensor]:
    """The closure, the solver and a starting state: for one flow, or as training has them for a batch of one."""
    case = probe_case(probe)
    closure, flow = case_closure(case)[0], case.flow.build()
    assert closure is not None
    grid = Grid(case.grid.modes, case.flow.box, dtype=torch.float32, device=probe.device)
    velocity = turbulent_start(grid, flow, case.seed)
    if as_batch:
        grid, velocity = Grid(grid.modes, [case.flow.box], dtype=grid.dtype, device=grid.device), velocity[:, None]
    channel = Channel(grid, flow)
    return closure.to(grid.device, grid.dtype), channel, channel.state(velocity)


def _step_with_gradient(probe: Probe) -> Callable[[], Tensor]:
    """A step whose state asks for a gradient, so that it keeps what the backward pass needs."""
    closure, channel, state = _flow(probe)
    time_step = channel.time_step(DT)
    subgrid = Subgrid(closure, channel.grid, channel.flow)

    @torch.enable_grad()
    def step() -> Tensor:
        start = state.detach().requires_grad_()
        return channel.step(start, time_step, subgrid(channel.velocity(start), DT).force)

    return step


def recorded_step(probe: Probe, scratch: Path) -> dict[str, float]:
    return {"seconds": seconds(_step_with_gradient(probe))}


def backward(probe: Probe, scratch: Path) -> dict[str, float]:
    step = _step_with_gradient(probe)
    adjoint = torch.ones_like(step())
    return {"seconds": seconds(lambda: step().backward(adjoint))}


def _iteration(probe: Probe) -> Callable[[int], Tensor]:
    closure, channel, state = _flow(probe, as_batch=True)
    flows = Rollout(closure, channel, state, cfl=channel.grid.tensor([1.0]))
    return lambda steps: flows.gradient(Sample(*map(torch.ones_like, flows.run(steps))))


def rollout(probe: Probe, scratch: Path) -> dict[str, float]:
    """A training iteration but for its loss and update: a window of steps, then its adjoint."""
    _iteration(probe._replace(modes=TINY))(2)
    memory = MemoryMeter(probe.device)
    iterate = _iteration(probe)
    iterate(2)
    return {"seconds": seconds(lambda: iterate(probe.length), warm_up=0, least=1), **memory.reading()}
