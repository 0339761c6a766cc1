"""The solver against known solutions."""

import cmath
import math

import numpy as np
import pytest
import scipy.linalg
import torch
from numpy.polynomial import Chebyshev, legendre

from eddywall.closure.classical.smagorinsky import Smagorinsky
from eddywall.solver.flow import Flow
from eddywall.solver.initial import turbulent_start
from eddywall.solver.simulation import Simulation

BOX = (2 * math.pi, math.pi)
ORR_SOMMERFELD_SPEED = 0.23752649 + 0.00373967j  # at Re 10000 and alpha 1, in centre-line units


def parallel_flow(grid, u, w=0.0):
    nx, ny, nz = grid.modes
    velocity = torch.zeros(3, ny, nz, nx // 2, dtype=torch.complex128)
    velocity[0, :, 0, 0], velocity[2, :, 0, 0] = grid.tensor(u), grid.tensor(w)
    return velocity


def run(engine, start, *, steps, dt, closure=None):
    engine.set_velocity(start)
    simulation = Simulation(engine, closure)
    for _ in range(steps):
        simulation.step(dt)
    return simulation.velocity()


def unstable_mode(reynolds, size):
    """v(y) of the least stable even Orr-Sommerfeld mode at alpha = 1, by a Galerkin method of its own."""
    y, weights = legendre.leggauss(size + 2)
    shapes = [Chebyshev.fromroots([-1, -1, 1, 1]) * Chebyshev.basis(degree) for degree in range(0, size - 4, 2)]
    v = np.array([shape(y) for shape in shapes])
    lap_v = np.array([shape.deriv(2)(y) for shape in shapes]) - v
    operator = (v * weights) @ ((1 - y**2) * lap_v + 2 * v).T + 1j / reynolds * (lap_v * weights) @ lap_v.T
    speeds, vectors = scipy.linalg.eig(operator, (v * weights) @ lap_v.T)
    return sum(shape * weight for shape, weight in zip(shapes, vectors[:, speeds.imag.argmax()], strict=True))


def test_orr_sommerfeld_mode(build_engine, backend):
    reynolds, steps, dt = 10_000, 100, 0.025
    flow = Flow(1 / reynolds, pressure_gradient=2 / reynolds)
    engine = build_engine(backend, (4, 80, 4), BOX, flow)
    y, mode = engine.grid.points, 1e-7 * unstable_mode(reynolds, 80)
    start = parallel_flow(engine.grid, 1 - y**2)
    start[:2, :, 0, 1] = torch.tensor(np.stack([1j * mode.deriv()(y), mode(y)]))

    before, after = start[1, :, 0, 1], run(engine, start, steps=steps, dt=dt)[1, :, 0, 1]
    growth = complex(torch.vdot(before, after) / torch.vdot(before, before))
    speed = 1j * cmath.log(growth) / (steps * dt) + flow.frame_velocity
    assert speed == pytest.approx(ORR_SOMMERFELD_SPEED, abs=1e-6)


POISEUILLE = {"flow rate": (Flow(0.01), 1.5), "pressure gradient": (Flow(0.01, pressure_gradient=0.05), 2.5)}


@pytest.mark.parametrize(("flow", "centre_velocity"), POISEUILLE.values(), ids=POISEUILLE)
def test_poiseuille_flow_is_a_fixed_point(build_engine, backend, flow, centre_velocity):
    engine = build_engine(backend, (8, 16, 8), BOX, flow)
    start = parallel_flow(engine.grid, centre_velocity * (1 - engine.grid.points**2))
    torch.testing.assert_close(run(engine, start, steps=20, dt=0.1), start, rtol=0, atol=1e-13)


def test_mean_spanwise_flow_decays_by_viscosity(build_engine, backend):
    viscosity, steps, dt = 0.01, 20, 0.05
    engine = build_engine(backend, (8, 16, 8), BOX, Flow(viscosity))
    y = engine.grid.points
    start, end = (
        parallel_flow(engine.grid, 1.5 * (1 - y**2), np.sin(math.pi * y) * math.exp(-viscosity * math.pi**2 * time))
        for time in (0, steps * dt)
    )
    torch.testing.assert_close(run(engine, start, steps=steps, dt=dt), end, rtol=0, atol=1e-7)


ORDERS = {
    "advection is third order": (1e-7, None, 3),
    "viscosity is second order": (0.05, None, 2),
    "the held subgrid force is first order": (5e-5, Smagorinsky(), 1),
}


@pytest.mark.parametrize(("viscosity", "closure", "order"), ORDERS.values(), ids=ORDERS)
def test_order_in_time(build_engine, viscosity, closure, order):
    flow, duration = Flow(viscosity), 0.4
    engine = build_engine("torch", (8, 16, 8), BOX, flow)
    start = run(engine, turbulent_start(engine.grid, flow, seed=0), steps=40, dt=0.01)  # past the stiff transient
    coarse, medium, fine = (
        run(engine, start, steps=steps, dt=duration / steps, closure=closure) for steps in (40, 80, 160)
    )
    assert math.log2((coarse - medium).norm() / (medium - fine).norm()) == pytest.approx(order, abs=0.1)
