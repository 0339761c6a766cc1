"""What a run writes to statistics.h5, against exact solutions and direct sums on the grid."""

import numpy as np
import pytest
import torch

from eddywall.closure.catalogue import load_closure
from eddywall.postprocess.statistics import pool, read_statistics
from eddywall.runs.driver.loop import STEPS_PER_SAMPLE
from eddywall.runs.driver.slices import velocity_slice
from eddywall.runs.schema import load_case
from eddywall.solver.engine import TorchEngine
from eddywall.solver.flow import Flow
from eddywall.solver.fourier import to_grid
from eddywall.solver.grid import Grid
from eddywall.solver.initial import turbulent_start
from eddywall.solver.simulation import Simulation


def averages(out):
    statistics = read_statistics(out / "statistics.h5")
    return statistics, pool(statistics.batches)


@pytest.mark.parametrize("drive", ["flow.re_bulk=10", "flow.re_tau=5"])
def test_laminar_flow_is_poiseuille_flow(run, tmp_path, drive):
    run(tmp_path, drive, "closure.model=none", "time.average_from=80", "time.end=100")
    statistics, average = averages(tmp_path)
    y = statistics.y
    assert average.duration == pytest.approx(20, rel=1e-12)
    assert average.bulk_velocity == pytest.approx(1, rel=1e-7)
    assert average.wall_shear_stress == pytest.approx(3 * statistics.viscosity, rel=1e-7)
    np.testing.assert_allclose(average.mean_u, 1.5 * (1 - y**2), atol=1e-7)
    np.testing.assert_allclose(average.mean_shear, -3 * y, atol=1e-7)
    np.testing.assert_allclose(statistics.slice.u_xy - 1.5 * (1 - y**2), 0, atol=1e-7)
    assert 0 <= average.variances.min() <= average.variances.max() < 1e-12


@torch.no_grad()
def test_averages_equal_direct_sums_over_the_grid(run, case_file, tmp_path):
    overrides = ["time.dt=0.02", "time.average_from=0", "time.end=4", "flow.re_tau=180"]
    run(tmp_path, *overrides)
    _, average = averages(tmp_path)

    case = load_case(case_file, overrides)
    engine = TorchEngine(Grid(case.grid.modes, case.flow.box), case.flow.build())
    engine.set_velocity(turbulent_start(engine.grid, engine.flow, case.seed))
    simulation, fields, stresses = Simulation(engine, load_closure("smagorinsky")[0]), [], []
    for _ in range(200):
        fields.append(to_grid(simulation.velocity()).numpy().copy())
        simulation.step(0.02)
        stresses.append(simulation.mean_stress.numpy().copy())
    u, v, w = np.array(fields[::STEPS_PER_SAMPLE]).transpose(1, 2, 0, 3, 4).reshape(3, 16, -1)

    direct = {"mean_u": u.mean(1), "uu": u.var(1), "vv": v.var(1), "ww": (w * w).mean(1), "uv": (u * v).mean(1)}
    direct["subgrid_stress"] = np.mean(stresses[::STEPS_PER_SAMPLE], axis=0)
    for name, values in direct.items():
        np.testing.assert_allclose(getattr(average, name)[..., 1:-1], values, atol=1e-13, err_msg=name)
    for spectrum in (average.spectrum_x, average.spectrum_z):
        np.testing.assert_allclose(spectrum.sum(-1), average.variances, atol=1e-15)


def test_wall_stress_includes_the_modelled_part(run, tmp_path):
    run(tmp_path, "closure.model=vreman")
    statistics, average = averages(tmp_path)
    viscous, modelled = statistics.viscosity * average.mean_shear, -average.subgrid_stress[3]
    assert abs(modelled[0]) > 1e-6
    assert average.wall_shear_stress == pytest.approx((viscous + modelled)[[0, -1]] @ [0.5, -0.5], rel=1e-10)


@pytest.mark.parametrize("end", [25, 33.3, 47, 60])
def test_batches_are_nearly_equal_and_cover_the_average(run, tmp_path, end):
    run(tmp_path, "closure.model=none", "flow.re_bulk=100", "time.dt=0.07", f"time.end={end}")
    durations = np.array([batch.duration for batch in averages(tmp_path)[0].batches])
    assert 8 <= len(durations) <= 16
    assert durations.sum() == pytest.approx(end - 0.5, rel=1e-12)
    assert np.all(abs(durations / np.median(durations) - 1) <= 0.51)


def test_run_that_ends_before_averaging_says_so_and_holds_no_average(run, summary, tmp_path):
    assert "takes no averages" in run(tmp_path, "time.average_from=2").stdout
    assert read_statistics(tmp_path / "statistics.h5").batches == []
    assert summary(tmp_path)["re_tau"] is None


def test_slice_is_in_the_frame_of_the_walls():
    grid, flow = Grid((8, 8, 4), (4.0, 2.0)), Flow(1e-3)
    velocity = turbulent_start(grid, flow, seed=0)
    planes = velocity_slice(grid, flow, velocity, time=3 * 0.5 / flow.frame_velocity)  # three cells downstream
    u = np.roll(to_grid(velocity[0]).numpy(), 3, axis=-1)
    np.testing.assert_allclose(planes.u_xy[:, 1:-1], u[:, 0].T, atol=1e-14)
    np.testing.assert_allclose(planes.u_xz, u[np.isclose(1 + grid.points, planes.height)][0].T, atol=1e-14)
