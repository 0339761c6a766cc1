"""The torch back end on a GPU against the CPU. These tests need neither Dedalus nor MPI."""

import pytest
import torch

from eddywall.closure.catalogue import NAMES, is_corrector, load_closure
from eddywall.solver.channel import Channel
from eddywall.solver.engine import TorchEngine
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid
from eddywall.solver.initial import turbulent_start
from eddywall.solver.moments import plane_moments
from eddywall.solver.simulation import Simulation
from eddywall.solver.subgrid import Subgrid

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

MODES, BOX = (16, 24, 12), (6.0, 3.0)
FLOWS = {"flow rate": Flow(5e-5), "pressure gradient": Flow.at_friction_reynolds(1000)}
# The graph is recorded at the second step, and replayed on both sides of a change of dt.
STEPS = [0.02] * 4 + [0.01] * 4
# Velocities are compared on the scale of the bulk velocity, and a closure's answers on their own.
TOLERANCES = {"float64": (torch.float64, 1e-11, 1e-9), "float32": (torch.float32, 2e-5, 5e-3)}

each_flow = pytest.mark.parametrize("flow", FLOWS.values(), ids=FLOWS)
each_closure = pytest.mark.parametrize("model", [name for name in NAMES if not is_corrector(name)])
with_and_without_graph = pytest.mark.parametrize("graph", [True, False], ids=["graph", "eager"])


def stepped(device, dtype, flow, model, *, graph=False):
    engine = TorchEngine(Grid(MODES, BOX, dtype=dtype, device=device), flow)
    engine.fits_cuda_graph = graph
    engine.set_velocity(turbulent_start(engine.grid, flow, seed=0))
    simulation = Simulation(engine, load_closure(model)[0])
    for dt in STEPS:
        simulation.step(dt)
    return simulation


def assert_close_on_own_scale(actual, expected, tolerance):
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=tolerance * float(expected.abs().max()))


@each_flow
@each_closure
@with_and_without_graph
@pytest.mark.parametrize(("dtype", "velocity_tolerance", "closure_tolerance"), TOLERANCES.values(), ids=TOLERANCES)
def test_cuda_equals_cpu(flow, model, graph, dtype, velocity_tolerance, closure_tolerance):
    cpu, cuda = stepped("cpu", dtype, flow, model), stepped("cuda", dtype, flow, model, graph=graph)
    assert cuda.velocity().is_cuda
    torch.testing.assert_close(cuda.velocity().cpu(), cpu.velocity(), rtol=0, atol=velocity_tolerance)
    assert_close_on_own_scale(cuda.mean_stress, cpu.mean_stress, closure_tolerance)
    assert_close_on_own_scale(cuda.damping_rate, cpu.damping_rate, closure_tolerance)


def gradients(device, flow):
    """Of the energy after three steps: in the initial field, then in every weight of the learned closure."""
    grid = Grid(MODES, BOX, device=device)
    closure = load_closure("pou-mor")[0].to(device, torch.float64)
    channel, subgrid = Channel(grid, flow), Subgrid(closure, grid, flow)
    start = turbulent_start(grid, flow, seed=0).requires_grad_()
    state, time_step = channel.state(start), channel.time_step(STEPS[0])
    for _ in range(3):
        state = channel.step(state, time_step, subgrid(channel.velocity(state), STEPS[0]).force)
    energy = plane_moments(grid, channel.velocity(state)).spectrum_x.sum()
    in_start, *in_weights = torch.autograd.grad(energy, [start, *closure.parameters()])
    return in_start, torch.cat([gradient.flatten() for gradient in in_weights])


@each_flow
def test_cuda_gradients_equal_the_cpus(flow):
    for cuda, cpu in zip(gradients("cuda", flow), gradients("cpu", flow), strict=True):
        assert cpu.any()
        assert_close_on_own_scale(cuda, cpu, 1e-9)


@each_flow
@each_closure
@with_and_without_graph
def test_a_step_never_waits_for_the_device(flow, model, graph):
    simulation = stepped("cuda", torch.float32, flow, model, graph=graph)
    before = simulation.velocity()
    torch.cuda.set_sync_debug_mode("error")
    try:
        simulation.step(STEPS[-1])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert 0 < (simulation.velocity() - before).abs().max() < 0.1
