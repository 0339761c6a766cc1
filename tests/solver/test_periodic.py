"""The triply periodic solver and its penalized solids, against exact solutions and conservation laws."""

import math

import numpy as np
import pytest
import torch

from eddywall.closure.catalogue import NAMES, is_corrector, load_closure
from eddywall.solver.engine import TorchEngine
from eddywall.solver.flow import Flow
from eddywall.solver.fourier import multiplicity, to_grid, to_modes
from eddywall.solver.grid import along_y
from eddywall.solver.initial import turbulent_start
from eddywall.solver.periodic.axis import PeriodicAxis
from eddywall.solver.periodic.box import PeriodicBox
from eddywall.solver.periodic.grid import PeriodicGrid
from eddywall.solver.simulation import Simulation
from eddywall.solver.time_scheme import SPALART_MOSER_ROGERS, euler


def advanced(box, velocity, *, steps, dt):
    state, time_step = box.state(velocity), box.time_step(dt)
    for _ in range(steps):
        state = box.step(state, time_step)
    return box.velocity(state)


def noise(grid, seed=0):
    nx, ny, nz = grid.modes
    return to_modes(torch.from_numpy(np.random.default_rng(seed).normal(size=(3, ny, nz, nx))))


def inner(grid, first, second):
    return float((first.conj() * second * multiplicity(grid.kx)).real.sum())


def taylor_green(grid, viscosity, time, stream):
    """Decaying vortices in the x-y plane, carried along by a uniform `stream`."""
    nx, ny, nz = grid.modes
    x, y = math.pi * (np.arange(nx) * 2 / nx - stream * time), math.pi * grid.points[:, None, None]
    decay = math.exp(-2 * math.pi**2 * viscosity * time)
    velocity = np.zeros((3, ny, nz, nx))
    velocity[0], velocity[1] = stream + decay * np.sin(x) * np.cos(y), -decay * np.cos(x) * np.sin(y)
    return to_modes(torch.from_numpy(velocity))


ORDERS = {
    "Euler": (euler(1), 0.05, 0.5, 1),
    "Euler in sub-steps": (euler(3), 0.05, 0.5, 1),
    "Runge-Kutta, decay alone": (SPALART_MOSER_ROGERS, 0.05, 0.0, 2),
    "Runge-Kutta, advection": (SPALART_MOSER_ROGERS, 1e-6, 0.5, 3),
}


@pytest.mark.parametrize(("scheme", "viscosity", "stream", "order"), ORDERS.values(), ids=ORDERS)
def test_taylor_green_vortices_show_the_order_in_time(scheme, viscosity, stream, order):
    grid = PeriodicGrid((4, 4, 4), (2.0, 2.0), PeriodicAxis(4))
    box = PeriodicBox(grid, Flow(viscosity, pressure_gradient=0.0, frame_velocity=0.0), scheme)
    start, end = (taylor_green(grid, viscosity, time, stream) for time in (0, 0.5))
    coarse, fine = ((advanced(box, start, steps=steps, dt=0.5 / steps) - end).norm() for steps in (20, 40))
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.05)


@pytest.mark.parametrize("ny", [12, 13])
def test_a_state_is_the_orthogonal_projection_onto_solenoidal_fields(ny):
    grid = PeriodicGrid((8, ny, 6), (3.0, 2.0), PeriodicAxis(ny))
    box, rough = PeriodicBox(grid, Flow(1e-2)), noise(grid)
    u, v, w = projected = box.velocity(box.state(rough))
    assert (1j * grid.kx * u + along_y(grid.derivative, v) + 1j * grid.kz * w).abs().max() < 1e-13
    assert inner(grid, projected, rough) == pytest.approx(inner(grid, projected, projected), rel=1e-12)
    assert inner(grid, projected, projected) > inner(grid, rough, rough) / 2


def test_advection_does_not_alias_in_y():
    """On twice the points its products are resolved, and the modes that both grids hold must agree."""
    coarse, fine = (PeriodicGrid((8, ny, 6), (3.0, 2.0), PeriodicAxis(ny)) for ny in (10, 20))
    boxes = [PeriodicBox(grid, Flow(1e-2)) for grid in (coarse, fine)]
    state, shared = boxes[0].state(noise(coarse)), coarse.axis.basis_on(20)
    refined = along_y(fine.tensor(shared.synthesis[0] @ coarse.axis.basis.projection[0]), boxes[0].velocity(state))
    expected = along_y(fine.tensor(shared.projection[0]), boxes[1].explicit_force(boxes[1].state(refined)))
    torch.testing.assert_close(along_y(boxes[0].projection[0], boxes[0].explicit_force(state)), expected)


def poiseuille_error(eta, ny=200, viscosity=1.0):
    """The root mean square distance of the steady penalized flow from the parabola, a little away from the walls."""
    grid = PeriodicGrid((4, ny, 4), (2.0, 2.0), PeriodicAxis(ny, ny // 8, math.sqrt(viscosity * eta)))
    box = PeriodicBox(grid, Flow(viscosity, pressure_gradient=2 * viscosity))
    exact = torch.zeros(3, ny, 4, 2, dtype=torch.complex128)
    exact[0, :, 0, 0] = grid.tensor(np.maximum(1 - grid.points**2, 0))
    # The mean flow is linear, so the fixed point of a step follows from the step's matrix.
    time_step, size = box.time_step(eta), len(box.average)
    states = torch.zeros(2, size + 1, size, 4, 2, dtype=torch.complex128)
    states[1, 1:, :, 0, 0] = torch.eye(size)
    offset, *columns = box.step(states, time_step)[1, :, :, 0, 0].real
    steady = torch.linalg.solve(torch.eye(size) - (torch.stack(columns) - offset).T, offset)
    inside = abs(grid.points) < 0.6
    return float((box.synthesis[0] @ steady - exact[0, :, 0, 0].real)[inside].square().mean().sqrt())


def test_poiseuille_flow_converges_in_proportion_to_eta():
    coarse, fine = poiseuille_error(2e-3), poiseuille_error(5e-4)
    assert fine < 1e-3
    assert math.log(coarse / fine, 4) == pytest.approx(1, abs=0.15)


def ribs(x, y, z):
    return (x < 0.7) & (y < -0.5)


@pytest.mark.parametrize("mask", [None, ribs], ids=["plane walls", "ribs"])
def test_the_drag_of_a_steady_flow_balances_the_drive(mask):
    grid = PeriodicGrid((12, 20, 4), (3.0, 2.0), PeriodicAxis(20, 2, penetration=0.1), mask)
    box = PeriodicBox(grid, Flow(0.5, pressure_gradient=0.7, frame_velocity=0.0))
    u = advanced(box, 0 * noise(grid), steps=500, dt=0.03)[0]
    assert float(0.5 * (grid.wall_slope(grid.plane_mean(u)) + grid.obstacle_slope(u))) == pytest.approx(0.7, rel=1e-6)
    if mask is None:
        assert float(grid.plane_mean(u) @ grid.weights) == pytest.approx(0.7 / 0.5 / 3, rel=1e-6)
    else:
        values = to_grid(u)[grid.points < -0.6][2:]
        assert float(grid.obstacle_slope(u)) > 0.1
        assert values[..., 1].abs().max() < 0.5 * values[..., 7].abs().max()


def test_a_function_and_its_array_are_the_same_mask():
    modes, axis = (12, 20, 4), PeriodicAxis(20, 2, penetration=0.1)
    array = np.broadcast_to(ribs(np.arange(12)[:, None, None] * 0.25, axis.points[:, None], 0), modes)
    first, second = (PeriodicGrid(modes, (3.0, 2.0), axis, mask).obstacles for mask in (ribs, array))
    assert torch.equal(first, second)
    assert first[4, :, :3].min() > 0 == first[4, :, 3:].max()


@pytest.mark.parametrize("model", [name for name in NAMES if not is_corrector(name)])
def test_every_closure_keeps_the_flow_rate_and_damps_the_eddies(model):
    grid, flow = PeriodicGrid((12, 24, 12), (6.0, 3.0), PeriodicAxis(24, 2, penetration=0.002)), Flow(5e-5)
    energies = []
    for closure in (None, load_closure(model)[0]):
        engine = TorchEngine(grid, flow)
        engine.set_velocity(turbulent_start(grid, flow, seed=0))
        simulation = Simulation(engine, closure)
        for _ in range(5):
            simulation.step(0.05)
        velocity = simulation.velocity()
        assert float(grid.plane_mean(velocity[0]) @ grid.weights) == pytest.approx(1, abs=1e-13)
        velocity[..., 0, 0] = 0
        energies.append(inner(grid, velocity, velocity))
    assert energies[1] < energies[0] or model == "none"


@pytest.mark.parametrize("scheme", [euler(2), SPALART_MOSER_ROGERS], ids=["Euler", "Runge-Kutta"])
def test_gradients_match_finite_differences(scheme):
    grid = PeriodicGrid((8, 12, 6), (3.0, 2.0), PeriodicAxis(12, 2, penetration=0.03), ribs)
    box = PeriodicBox(grid, Flow(1e-2, frame_velocity=0.0), scheme)
    start, direction, weights = (noise(grid, seed) for seed in range(3))

    def along(distance):
        return (advanced(box, start + distance * direction, steps=3, dt=0.02) * weights).real.sum()

    distance = torch.zeros((), dtype=torch.float64, requires_grad=True)
    (gradient,) = torch.autograd.grad(along(distance), distance)
    assert float(gradient) == pytest.approx(float(along(1e-6) - along(-1e-6)) / 2e-6, rel=1e-7)


def test_the_balanced_shear_of_laminar_flow_is_a_straight_line():
    grid = PeriodicGrid((4, 20, 4), (3.0, 2.0), PeriodicAxis(20, 2, penetration=0.1))
    box = PeriodicBox(grid, Flow(0.5, pressure_gradient=0.7))
    mean_u = grid.plane_mean(advanced(box, 0 * noise(grid), steps=500, dt=0.03)[0]).numpy()
    np.testing.assert_allclose(0.5 * grid.axis.balanced_shear @ mean_u, -0.7 * grid.points, atol=1e-6)
