"""Snapshots of a run, and `eddywall data filter`."""

import json
import shutil

import h5py
import numpy as np
import pytest
import torch

from eddywall.closure.training.data_set import open_data_set
from eddywall.runs.driver.checkpoints import saved_checkpoints
from eddywall.runs.driver.fields import open_field
from eddywall.runs.driver.snapshots import saved_snapshots
from eddywall.solver.grid import Grid
from eddywall.solver.truncation import truncate

GRID, SMALL = Grid((12, 16, 8), (4.0, 2.0)), Grid((4, 16, 6), (4.0, 2.0))
EVERY = "output.snapshot_every=0.1"


def times(out):
    return [open_field(folder).time for folder in saved_snapshots(out)]


def fields(out, grid=GRID):
    return torch.stack([open_field(folder).velocity(grid) for folder in saved_snapshots(out)])


@pytest.fixture
def whole(run, tmp_path):
    run(tmp_path / "whole", EVERY)
    return tmp_path / "whole"


def test_snapshots_fall_on_equally_spaced_times_up_to_the_end(whole):
    np.testing.assert_allclose(times(whole), np.linspace(0.5, 2, 16), rtol=1e-14)
    assert torch.equal(fields(whole)[-1], open_field(saved_checkpoints(whole / "checkpoints")[0]).velocity(GRID))
    with h5py.File(saved_snapshots(whole)[5] / "state.h5") as file:
        assert file.attrs["frame_shift"] == pytest.approx(0.65 * 1.0)


def test_snapshot_is_the_field_of_a_run_that_ends_at_its_time(run, tmp_path):
    settings = ("time.dt=0.04", "time.average_from=0")
    run(tmp_path / "long", *settings, "time.end=0.7", "output.snapshot_every=0.3")
    run(tmp_path / "short", *settings, "time.end=0.3")
    assert times(tmp_path / "long") == [0, 0.3, 0.6]
    final = open_field(saved_checkpoints(tmp_path / "short" / "checkpoints")[0]).velocity(GRID)
    assert torch.equal(fields(tmp_path / "long")[1], final)


def test_ranks_store_only_the_modes_asked_for(run, whole, tmp_path):
    run(tmp_path / "small", EVERY, "output.snapshot_modes=[4,6]", ranks=2)  # the second rank holds none of them
    assert open_field(saved_snapshots(tmp_path / "small")[0]).modes == SMALL.modes
    torch.testing.assert_close(fields(tmp_path / "small", SMALL), truncate(fields(whole), 4, 6), rtol=0, atol=1e-10)


def test_resuming_replaces_the_snapshots_beyond_the_checkpoint(run, whole, tmp_path):
    out = tmp_path / "broken"
    run(out, EVERY, "output.checkpoint_every=1")
    shutil.rmtree(saved_checkpoints(out / "checkpoints")[0])
    run(out, EVERY, "time.end=1.3", resume=True)
    assert len(times(out)) == 9
    run(out, EVERY, resume=True)
    assert times(out) == pytest.approx(times(whole), rel=1e-14)
    torch.testing.assert_close(fields(out), fields(whole), rtol=0, atol=1e-10)


def test_begun_series_cannot_be_changed_or_overwritten(run, whole):
    for overrides in (["output.snapshot_every=0.2"], [EVERY, "output.snapshot_modes=[8,8]"], []):
        assert "the snapshots began with" in run(whole, *overrides, "time.end=3", resume=True, check=False).stderr
    for name in ("statistics.h5", "summary.json"):
        (whole / name).unlink()
    shutil.rmtree(whole / "checkpoints")
    assert "already holds a run" in run(whole, check=False).stderr
    assert len(times(whole)) == 16


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["output.snapshot_modes=[8,8]"], "output.snapshot_every: missing"),
        ([EVERY, "output.snapshot_modes=[16,8]"], "at most the grid's [12, 8]"),
        ([EVERY, "output.snapshot_modes=[8,5]"], "must be even"),
        (["output.snapshot_every=1e-12"], "snapshots away"),
    ],
)
def test_bad_snapshot_keys_are_refused(run, tmp_path, overrides, message):
    assert message in run(tmp_path / "out", *overrides, check=False).stderr


@pytest.fixture
def filter_run(eddywall, tmp_path):
    def call(folder, *options, check=False):
        defaults = ("--modes", 8, 12, 6, "--out", tmp_path / "set.h5", "--gap", 0.3, "--validation", 0.25)
        return eddywall("data", "filter", folder, *defaults, *options, check=check)

    return call


def test_filter_splits_by_time_and_records_the_flow(filter_run, whole, summary, tmp_path):
    filter_run(whole, "--modes", 8, 16, 6, check=True)
    with open_data_set(tmp_path / "set.h5") as data:
        np.testing.assert_allclose(data.file["train/time"], np.linspace(0.5, 1.4, 10))
        np.testing.assert_allclose(data.file["validation/time"], np.linspace(1.7, 2, 4))
        expected = truncate(fields(whole)[-4:], 8, 6).transpose(0, 1).to(torch.complex64)
        torch.testing.assert_close(data.frames("validation", range(4)), expected)
        flow = data.description
    assert (flow.box, flow.viscosity, flow.interval, flow.frame_velocity) == ((4, 2), 1 / 2800, 0.1, 0.65)
    assert flow.re_tau == pytest.approx(summary(whole)["re_tau"], rel=0.05)
    assert json.loads(flow.provenance)["case"]["grid"]["modes"] == [12, 16, 8]
    assert "exists" in filter_run(whole).stderr


def test_filter_refuses_bad_input_and_leaves_no_set(filter_run, run, whole, tmp_path):
    for options, message in (
        (("--modes", 16, 12, 6), "more than the [12, 16, 8]"),
        (("--modes", 7, 12, 6), "--modes: nx and nz must be even"),
        (("--gap", 5), "fewer than 2 frames"),
        (("--gap", "nan"), "--gap: should be"),
        (("--validation", 1), "--validation: should be"),
        (("--out", whole), "is a folder"),
    ):
        assert message in filter_run(whole, *options).stderr
    assert "holds no snapshots" in filter_run(tmp_path).stderr
    run(tmp_path / "driven", EVERY, "flow.re_tau=180", "time.end=0.6")
    assert "fixed flow rate" in filter_run(tmp_path / "driven").stderr

    snapshot = saved_snapshots(whole)[3]
    part = next(snapshot.glob("velocity-*"))
    part.write_bytes(part.read_bytes()[:-8])
    assert f"{snapshot} is damaged" in filter_run(whole).stderr
    shutil.rmtree(snapshot)
    assert "a snapshot is missing" in filter_run(whole).stderr
    assert not (tmp_path / "set.h5").exists()
