"""The Dedalus and torch back ends are one discrete scheme."""

import math
import subprocess
import sys
from typing import NamedTuple

import pytest
import torch

from eddywall.closure.catalogue import load_closure
from eddywall.solver.dedalus_backend.layout import check_ranks, kx_blocks, usable_ranks
from eddywall.solver.flow import Flow
from eddywall.solver.initial import turbulent_start
from eddywall.solver.simulation import Simulation

BOX = (2 * math.pi, math.pi)
FLOW_RATE, PRESSURE_GRADIENT = Flow(5e-5), Flow.at_friction_reynolds(1000)


class Case(NamedTuple):
    modes: tuple[int, int, int]
    flow: Flow
    closure: str
    steps: list[float]
    tolerance: float = 1e-9


CASES = {
    "learned closure, flow rate": Case((12, 24, 12), FLOW_RATE, "pou-mor", [0.02] * 100),
    "learned closure, pressure gradient": Case((12, 24, 12), PRESSURE_GRADIENT, "pou-mor", [0.02] * 100),
    "smagorinsky, odd ny": Case((12, 17, 12), FLOW_RATE, "smagorinsky", [0.03] * 100),
    "changing dt, frame at rest": Case((8, 16, 10), Flow(1e-3, frame_velocity=0), "none", [0.02, 0.05] * 5, 1e-12),
    "an axis long enough for FFTW": Case((260, 8, 4), FLOW_RATE, "none", [0.005] * 5, 1e-12),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_back_ends_agree(build_engine, case):
    velocities = []
    for backend in ("torch", "dedalus"):
        engine = build_engine(backend, case.modes, BOX, case.flow)
        start = turbulent_start(engine.grid, case.flow, seed=1)
        engine.set_velocity(start)
        simulation = Simulation(engine, load_closure(case.closure)[0])
        for dt in case.steps:
            simulation.step(dt)
        velocities.append(simulation.velocity())
        assert (velocities[-1] - start).abs().max() > 1e-4
        assert simulation.mean_stress.any() == (case.closure != "none")
    torch.testing.assert_close(*velocities, rtol=0, atol=case.tolerance)


def test_a_restart_forgets_the_past(build_engine, backend):
    engine = build_engine(backend, (8, 16, 8), BOX, FLOW_RATE)
    start = turbulent_start(engine.grid, FLOW_RATE, seed=0)
    engine.set_dt(0.05)
    engine.set_velocity(start)
    torch.testing.assert_close(engine.velocity(), start, rtol=0, atol=1e-13)
    engine.advance(None)
    halfway = engine.velocity()
    engine.advance(None)
    straight = engine.velocity()

    engine.advance(torch.full_like(start, math.nan))
    engine.set_velocity(halfway)
    engine.advance(None)
    torch.testing.assert_close(engine.velocity(), straight, rtol=0, atol=1e-13)


def test_dedalus_gives_its_last_rank_the_remainder():
    assert kx_blocks((14, 16, 8), 3) == [slice(0, 3), slice(3, 6), slice(6, 7)]


@pytest.mark.parametrize(
    ("modes", "usable"), [((32, 48, 32), [1, 2, 3, 4, 6, 8, 16]), ((32, 8, 32), [1, 2, 3, 4, 6, 8])]
)
def test_rank_counts_that_leave_a_dedalus_rank_idle_are_refused(modes, usable):
    assert usable_ranks(modes) == usable
    check_ranks(modes, usable[-1])
    for ranks in (5, usable[-1] + 1):
        with pytest.raises(ValueError, match=f"{ranks} ranks.*1, 2, 3, 4, 6, 8"):
            check_ranks(modes, ranks)


def test_dedalus_is_imported_late_and_quietly():
    script = """
import logging, os, sys
os.environ.pop("OMP_NUM_THREADS", None)
import eddywall.solver.dedalus_backend.layout
assert "dedalus" not in sys.modules
import eddywall.solver.dedalus_backend.library
assert "dedalus" in sys.modules
assert (logging.root.level, logging.root.handlers) == (logging.WARNING, [])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
