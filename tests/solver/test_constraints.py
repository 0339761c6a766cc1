"""What every step keeps, whatever the flow and the force."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from eddywall.solver.flow import Flow
from eddywall.solver.fourier import to_grid, to_modes
from eddywall.solver.grid import along_y
from eddywall.solver.initial import turbulent_start

TOLERANCE = 1e-11


@settings(derandomize=True, database=None, deadline=None, max_examples=12)
@given(
    ny=st.integers(8, 25),
    box=st.tuples(st.floats(2, 25), st.floats(1, 10)),
    viscosity=st.floats(1e-5, 1e-1),
    frame_velocity=st.floats(0, 1),
    dt=st.floats(1e-4, 0.05),
    seed=st.integers(0, 2**31),
)
def test_steps_keep_continuity_no_slip_and_flow_rate(
    build_engine, backend, ny, box, viscosity, frame_velocity, dt, seed
):
    flow = Flow(viscosity, frame_velocity=frame_velocity)
    engine = build_engine(backend, (8, ny, 8), box, flow)
    grid, generator = engine.grid, torch.Generator().manual_seed(seed)
    velocity = turbulent_start(grid, flow, seed)
    check_constraints(grid, velocity)
    engine.set_velocity(velocity)
    engine.set_dt(dt)
    for _ in range(3):
        engine.advance(to_modes(torch.randn(3, ny, 8, 8, dtype=torch.float64, generator=generator)))
        check_constraints(grid, engine.velocity())


def check_constraints(grid, velocity):
    u, v, w = velocity
    errors = {
        "divergence": 1j * grid.kx * u + along_y(grid.derivative, v) + 1j * grid.kz * w,
        "slip": along_y(grid.tensor(grid.axis.to_heights[[0, -1]]), velocity),
        "flow rate": grid.plane_mean(u) @ grid.weights - 1,
        "imaginary or Nyquist part": to_modes(to_grid(velocity)) - velocity,
    }
    for name, error in errors.items():
        assert error.abs().max() < TOLERANCE, name
