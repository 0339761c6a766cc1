"""A new run that starts from the field of another."""

import shutil

import pytest
import torch

from eddywall.runs.api import build_simulation
from eddywall.runs.driver.checkpoints import saved_checkpoints
from eddywall.runs.driver.fields import open_field
from eddywall.solver.grid import along_y
from eddywall.solver.moments import plane_moments


@pytest.fixture
def source(run, tmp_path):
    run(tmp_path / "source", "time.end=0.6", "output.snapshot_every=0.1", "output.snapshot_modes=[8,4]")
    return tmp_path / "source"


def energy(simulation):
    profile = plane_moments(simulation.grid, simulation.velocity()).spectrum_x.sum((0, 2))
    return float(profile @ simulation.grid.weights)


def test_the_same_grid_gets_the_same_field(case_file, source):
    simulation = build_simulation(case_file, [f"start_from={source}"])
    saved = open_field(saved_checkpoints(source / "checkpoints")[0]).velocity(simulation.grid)
    torch.testing.assert_close(simulation.velocity(), saved, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "changes",
    [
        ["grid.modes=[18,25,14]", "flow.re_bulk=7000"],
        ["grid.modes=[10,14,8]", "flow.re_tau=180"],
        ["grid.modes=[12,40,12]", "solver.backend=penalized"],
    ],
)
def test_another_grid_gets_a_solenoidal_field_with_the_same_eddies(case_file, source, changes):
    before, after = (build_simulation(case_file, [f"start_from={source}", *each]) for each in ([], changes))
    grid, (u, v, w) = after.grid, after.velocity()
    assert (1j * grid.kx * u + along_y(grid.derivative, v) + 1j * grid.kz * w).abs().max() < 1e-11
    assert grid.plane_mean(u) @ grid.weights == pytest.approx(1, abs=1e-12)
    assert energy(after) == pytest.approx(energy(before), rel=0.05)


def test_a_snapshot_gives_the_modes_that_it_kept(case_file, source):
    velocity = build_simulation(case_file, [f"start_from={source}/snapshots/snapshot-0000000000"]).velocity()
    assert velocity[..., 3].abs().max() > 1e-4
    assert not velocity[..., 4:].any()


def test_the_start_depends_on_neither_ranks_nor_back_end(run, source, assert_same_statistics, tmp_path):
    pytest.importorskip("dedalus")
    case = (f"start_from={source}", "grid.modes=[24,18,6]", "time.dt=0.02", "time.average_from=0", "time.end=0.2")
    run(tmp_path / "one", *case)
    run(tmp_path / "two", *case, "solver.backend=dedalus", ranks=2)
    assert_same_statistics(tmp_path / "one", tmp_path / "two")


def test_resuming_needs_the_same_key_but_not_its_folder(run, source, tmp_path):
    run(tmp_path / "out", f"start_from={source}", "time.end=0.6")
    shutil.rmtree(source)
    assert "start_from is unset, but was source" in run(tmp_path / "out", resume=True, check=False).stderr
    assert "Finished" in run(tmp_path / "out", f"start_from={source}", "time.end=0.7", resume=True).stdout
