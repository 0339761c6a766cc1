"""`eddywall run` with a state corrector."""

import numpy as np
import pytest
import torch

from eddywall.closure.corrector.bare_solver import BareSolver, Discretisation
from eddywall.closure.corrector.design import Design
from eddywall.closure.corrector.network import new_model
from eddywall.closure.corrector.simulation import LearnedWallAxis
from eddywall.closure.corrector.stepping import correct
from eddywall.closure.corrector.storage import Corrector, load_corrector, save_corrector
from eddywall.postprocess.references import load_reference
from eddywall.postprocess.statistics import read_statistics
from eddywall.runs.api import build_simulation

PROBLEM = Discretisation(
    modes=(12, 16, 8),
    box=(4.0, 2.0),
    solid_cells=3,
    viscosity=1 / 2800,
    frame_velocity=0.5,
    dt=0.05,
    scheme="euler",
    substeps=2,
)


@pytest.fixture
def keys(tmp_path):
    torch.manual_seed(0)
    model, path = new_model(Design(width=4, depth=1, posterior=True), PROBLEM), tmp_path / "corrector.safetensors"
    for parameter in model.network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    model.network.step_scale.fill_(0.01)
    data = {"name": "set.h5", "sha256": "0" * 64, "re_tau": 180.0}
    save_corrector(path, Corrector(PROBLEM, model, torch.ones(1, 3, 16), {"data": data}))
    return "solver.backend=penalized", f"closure.model={path}", "time.end=1"


def test_a_run_takes_the_steps_that_training_does(case_file, keys, tmp_path):
    simulation, solver = build_simulation(case_file, keys), BareSolver(PROBLEM, torch.device("cpu"), torch.float64)
    velocity, network = simulation.velocity(), load_corrector(tmp_path / "corrector.safetensors").network().double()
    for _ in range(3):
        simulation.step(PROBLEM.dt)
        velocity = correct(network, solver, solver.step(velocity))[0]
    torch.testing.assert_close(simulation.velocity(), velocity, rtol=0, atol=1e-12)


def test_an_ensemble_resumed_on_two_ranks_equals_a_straight_one(run, keys, summary, tmp_path, assert_same_statistics):
    straight, broken = tmp_path / "straight", tmp_path / "broken"
    run(straight, *keys, "closure.members=2")
    run(broken, *keys, "closure.members=2", "time.end=0.5")
    run(broken, *keys, "closure.members=2", resume=True, ranks=2)
    for folder in (".", "members/2"):
        assert_same_statistics(straight / folder, broken / folder, 1e-9)
    assert len({summary(straight / folder)["re_tau"] for folder in (".", "members/1", "members/2")}) == 3
    assert summary(broken)["closure_calls"] == summary(broken)["steps"] == 20

    statistics = read_statistics(straight / "statistics.h5")
    np.testing.assert_allclose(statistics.gates.weights.sum(0), 1)
    assert [each.re_tau for each in statistics.provenance.fitted_references] == [180]
    assert "estimates from the law of the wall" in statistics.provenance.warnings[0]


def test_the_estimated_wall_stress_of_a_dns_profile_is_near_its_own(reference_data):
    dns, axis = load_reference("mkm180"), LearnedWallAxis(25, 2)
    first_cell = np.interp(np.linspace(0, axis.cell, 200), dns.wall_distance, dns.mean_u).mean()
    assert axis.viscous_wall_stress(1 / dns.re_tau, np.full(25, first_cell)) == pytest.approx(1, abs=0.03)


def test_the_shipped_corrector_keeps_its_case_turbulent(eddywall, tmp_path):
    eddywall("run", "corrected180", "--out", tmp_path, "--set=time.end=20", "--set=time.average_from=15")
    last = read_statistics(tmp_path / "statistics.h5").batches[-1]
    assert 0.02 < last.vv.max() ** 0.5 < 0.1
    assert last.bulk_velocity == pytest.approx(1, abs=0.02)


REFUSALS = {
    "solver.backend=torch": "solver.backend = penalized",
    "grid.modes=[12,16,12]": "grid.modes = [12, 16, 8]",
    "flow.re_tau=180": "flow.re_bulk = 2800",
    "time.dt=0.04": "time.dt = 0.05",
    "solver.scheme=runge-kutta": "solver.scheme = euler",
    "walls.mask=x < 1": "no walls.mask",
    "time.end=1.01": "time.end a multiple of 0.05",
    "output.snapshot_every=0.12": "output.snapshot_every a multiple of 0.05",
}


@pytest.mark.parametrize(("override", "need"), REFUSALS.items(), ids=REFUSALS)
def test_a_case_that_it_cannot_serve_is_refused_with_the_reason(run, keys, tmp_path, override, need):
    assert f"needs {need}" in run(tmp_path / "out", *keys, override, check=False).stderr
    assert not (tmp_path / "out").exists()
