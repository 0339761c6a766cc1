"""The penalized back end from the command line."""

import json

import numpy as np
import pytest

from eddywall.postprocess.statistics import pool, read_statistics

PENALIZED = "solver.backend=penalized"
RIBS = "walls.mask=(x < 1) & (y < -0.6)"


def average(out):
    return pool(read_statistics(out / "statistics.h5").batches)


@pytest.mark.parametrize("scheme", ["runge-kutta", "euler"])
def test_laminar_flow_has_the_exact_wall_stress(run, tmp_path, scheme):
    slow = ("flow.re_bulk=10", "time.end=30", "time.average_from=25", "closure.model=none", "grid.modes=[4,24,4]")
    run(tmp_path, PENALIZED, *slow, f"solver.scheme={scheme}", "solver.substeps=2", "walls.eta=0.05")
    statistics = read_statistics(tmp_path / "statistics.h5")
    assert (statistics.y[0], statistics.y[-1], len(statistics.y)) == (-1, 1, 22)
    assert average(tmp_path).wall_shear_stress == pytest.approx(3 / 10, rel=1e-4)
    np.testing.assert_allclose(average(tmp_path).mean_u[3:-3], 1.5 * (1 - statistics.y[3:-3] ** 2), atol=0.02)


def test_a_resumed_run_on_other_ranks_equals_a_straight_one(run, tmp_path, assert_same_statistics):
    keys = (PENALIZED, RIBS, "time.dt=0.0625", "closure.model=pou-mor")
    run(tmp_path / "straight", *keys)
    run(tmp_path / "broken", *keys, "time.end=1")
    run(tmp_path / "broken", *keys, resume=True, ranks=2)
    assert_same_statistics(tmp_path / "straight", tmp_path / "broken", 1e-9)


def test_ribs_add_drag_and_the_report_says_so(run, eddywall, tmp_path):
    run(tmp_path / "plane", PENALIZED)
    run(tmp_path / "ribs", PENALIZED, RIBS)
    assert average(tmp_path / "ribs").wall_shear_stress > 2 * average(tmp_path / "plane").wall_shear_stress
    assert "holds obstacles" in json.dumps(json.loads(eddywall("report", tmp_path / "ribs", "--json").stdout))


def test_a_mask_file_may_move_but_not_change(run, tmp_path):
    mask = np.zeros((12, 16, 8), dtype=bool)
    mask[:2, :5] = True
    for name, values in {"first": mask, "moved": mask, "other": mask[::-1]}.items():
        np.save(tmp_path / f"{name}.npy", values)
    run(tmp_path / "out", PENALIZED, f"walls.mask={tmp_path}/first.npy", "time.end=0.6")
    refusal = run(tmp_path / "out", PENALIZED, f"walls.mask={tmp_path}/other.npy", resume=True, check=False)
    assert "walls.mask is the array with SHA-256" in refusal.stderr
    run(tmp_path / "out", PENALIZED, f"walls.mask={tmp_path}/moved.npy", "time.end=0.7", resume=True)


def test_it_cannot_resume_on_a_chebyshev_grid(run, tmp_path):
    run(tmp_path, PENALIZED, "time.end=0.1")
    assert "solver.backend is torch, but was penalized" in run(tmp_path, resume=True, check=False).stderr


BAD_WALLS = {
    "walls.mask=x <": "walls.mask: neither a .npy file nor a formula",
    "walls.mask=height > 0": "walls.mask: neither a .npy file nor a formula",
    "walls.mask=x.real.__class__": "walls.mask: neither a .npy file nor a formula",
    "walls.mask=x + 1": "walls.mask: the mask must lie between 0",
    "walls.mask=y > 1": "walls.mask: the mask is 0 at every grid point",
    "walls.mask=x > 1": "walls.mask: the mask closes the whole channel",
    "walls.mask={folder}/absent.npy": "walls.mask: [Errno 2]",
    "walls.mask={folder}/flat.npy": "walls.mask: the mask has the shape [12, 16]",
    "walls.mask={folder}/pickled.npy": "walls.mask:",
    "walls.mask={folder}/empty.npy": "walls.mask:",
    "walls.solid_cells=7": "walls.solid_cells: 7 beyond each wall leave too few",
    "walls.eta=1000": "walls.eta: the flow enters the walls",
    "time.dt=0.5": "time.dt: the walls are stable only up to",
}


@pytest.mark.parametrize(("override", "message"), BAD_WALLS.items(), ids=BAD_WALLS)
def test_bad_walls_are_refused_before_any_work(run, tmp_path, override, message):
    np.save(tmp_path / "flat.npy", np.ones((12, 16)))
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    (tmp_path / "empty.npy").touch()
    result = run(tmp_path / "out", PENALIZED, override.format(folder=tmp_path), check=False)
    assert result.returncode == 1
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("override", [RIBS, "solver.scheme=euler"])
def test_its_keys_are_refused_by_the_other_back_ends(run, tmp_path, override):
    assert "needs solver.backend = penalized" in run(tmp_path / "out", override, check=False).stderr
