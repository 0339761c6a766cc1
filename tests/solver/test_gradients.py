"""Gradients through the torch solver against finite differences."""

import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from eddywall.closure.catalogue import load_closure
from eddywall.solver.channel import Channel
from eddywall.solver.flow import Flow
from eddywall.solver.fourier import to_grid, to_modes
from eddywall.solver.grid import Grid
from eddywall.solver.initial import turbulent_start
from eddywall.solver.moments import plane_moments
from eddywall.solver.subgrid import Subgrid

GRID = Grid((8, 16, 8), (6.0, 3.0))
FLOW_RATE, PRESSURE_GRADIENT = Flow(5e-5), Flow.at_friction_reynolds(1000)
STEPS, DT, INCREMENT = 4, 0.05, 1e-6


def noise(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


def loss(flow, velocity, closure):
    """A random sum of every moment, a few steps later."""
    channel = Channel(GRID, flow)
    subgrid = None if closure is None else Subgrid(closure, GRID, flow)
    state, time_step = channel.state(velocity), channel.time_step(DT)
    for _ in range(STEPS):
        force = None if subgrid is None else subgrid(channel.velocity(state), DT).force
        state = channel.step(state, time_step, force)
    return sum((moment * noise(*moment.shape)).sum() for moment in plane_moments(GRID, channel.velocity(state)))


def central_difference(function):
    with torch.no_grad():
        return float(function(INCREMENT) - function(-INCREMENT)) / (2 * INCREMENT)


INITIAL_STATES = {
    "flow rate": (FLOW_RATE, "none", 1e-7),
    "pressure gradient": (PRESSURE_GRADIENT, "none", 1e-7),
    "smagorinsky": (FLOW_RATE, "smagorinsky", 1e-7),
    "learned closure": (FLOW_RATE, "pou-mor", 1e-6),
}


@pytest.mark.parametrize(("flow", "model", "tolerance"), INITIAL_STATES.values(), ids=INITIAL_STATES)
def test_gradient_in_the_initial_state(flow, model, tolerance):
    closure = load_closure(model)[0]
    closure = closure and closure.double()
    start = turbulent_start(GRID, flow, seed=0)
    direction = turbulent_start(GRID, Flow(1e-2), seed=1) - start
    distance = torch.zeros((), dtype=torch.float64, requires_grad=True)

    def along(distance):
        return loss(flow, start + distance * direction, closure)

    (gradient,) = torch.autograd.grad(along(distance), distance)
    assert float(gradient) == pytest.approx(central_difference(along), rel=tolerance)


def test_gradient_in_the_closure_weights():
    closure, start = load_closure("pou-mor")[0].double(), turbulent_start(GRID, FLOW_RATE, seed=0)
    weights = parameters_to_vector(closure.parameters()).detach()
    direction = noise(len(weights))
    gradients = torch.autograd.grad(loss(FLOW_RATE, start, closure), list(closure.parameters()))

    def along(distance):
        vector_to_parameters(weights + distance * direction, closure.parameters())
        return loss(FLOW_RATE, start, closure)

    slope = float(torch.cat([gradient.flatten() for gradient in gradients]) @ direction)
    assert abs(slope) > 1e-5
    assert slope == pytest.approx(central_difference(along), rel=1e-5)


SHAPES = {"as many points as modes": (4, 4), "padded": (6, 6), "padded to an odd size": (9, 8)}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_transforms_pass_gradcheck(shape):
    modes, values = noise(2, 4, 2, dtype=torch.complex128), noise(2, *shape)
    assert torch.autograd.gradcheck(lambda modes: to_grid(modes, shape), modes.requires_grad_())
    assert torch.autograd.gradcheck(lambda values: to_modes(values, (4, 4)), values.requires_grad_())
