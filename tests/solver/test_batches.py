"""Flows stepped as one batch do not feel each other."""

import numpy as np
import pytest
import torch

from eddywall.closure.catalogue import load_closure
from eddywall.solver.channel import Channel
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid
from eddywall.solver.initial import turbulent_start
from eddywall.solver.moments import plane_moments
from eddywall.solver.stability import advection_rate
from eddywall.solver.subgrid import Subgrid

MODES = (8, 16, 8)
BOXES, VISCOSITIES, DTS = [(6.0, 3.0), (4.0, 1.5), (9.0, 5.0)], [5e-5, 3e-4, 1e-4], [0.03, 0.01, 0.05]
CASES = {
    "learned closure, flow rate": ("pou-mor", None),
    "smagorinsky, pressure gradient": ("smagorinsky", 3e-3),
    "dynamic smagorinsky": ("dynamic-smagorinsky", None),
    "vreman": ("vreman", None),
    "wale": ("wale", None),
    "amd": ("amd", None),
}


@torch.no_grad()
def outcome(closure, box, flow, dt, start):
    """What five steps give, each with the batch as its first axis if there is one."""
    grid = Grid(MODES, box)
    channel, subgrid = Channel(grid, flow), Subgrid(closure, grid, flow)
    state, time_step = channel.state(start), channel.time_step(dt)
    for _ in range(5):
        force, mean_stress, damping_rate = subgrid(channel.velocity(state), dt)
        state = channel.step(state, time_step, force)
    velocity = channel.velocity(state)
    moments = plane_moments(grid, velocity)
    components = [*velocity, *mean_stress, *moments.mean, *moments.spectrum_x, *moments.spectrum_z]
    return [*components, moments.uv, damping_rate, advection_rate(grid, flow, velocity)]


@pytest.mark.parametrize(("model", "pressure_gradient"), CASES.values(), ids=CASES)
def test_a_batch_equals_each_flow_alone(model, pressure_gradient):
    closure = load_closure(model)[0].double()
    flows = [Flow(viscosity, pressure_gradient) for viscosity in VISCOSITIES]
    starts = [turbulent_start(Grid(MODES, box), flow, seed=0) for box, flow in zip(BOXES, flows, strict=True)]
    alone = [outcome(closure, *each) for each in zip(BOXES, flows, DTS, starts, strict=True)]

    batch = Flow(np.array(VISCOSITIES), pressure_gradient)
    together = outcome(closure, BOXES, batch, torch.tensor(DTS, dtype=torch.float64), torch.stack(starts, dim=1))
    torch.testing.assert_close(together, [torch.stack(each) for each in zip(*alone, strict=True)], rtol=0, atol=1e-11)
