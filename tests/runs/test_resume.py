"""Checkpoints, `--resume` and the care of the output folder."""

import errno
import shutil

import pytest

from eddywall.closure.catalogue import SHIPPED, load_closure
from eddywall.closure.weights import save_weights
from eddywall.postprocess.statistics import read_statistics
from eddywall.runs.driver import checkpoints
from eddywall.runs.driver.folder import locked

LONG = ("time.end=30", "time.cfl=1.5", "output.checkpoint_every=17.3")


def saved(out):
    return checkpoints.saved_checkpoints(out / "checkpoints")


def contents(out):
    return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("closure", ["smagorinsky", "pou-mor"])
def test_resumed_run_equals_the_straight_one(run, summary, assert_same_statistics, tmp_path, closure):
    straight, resumed, case = tmp_path / "straight", tmp_path / "resumed", (*LONG, f"closure.model={closure}")
    run(straight, *case, "output.checkpoint_every=1000")
    run(resumed, *case)
    shutil.rmtree(saved(resumed)[0])
    assert "Resuming from" in run(resumed, *case, resume=True).stdout
    assert_same_statistics(straight, resumed)
    assert summary(resumed)["closure_calls"] == summary(resumed)["steps"] == summary(straight)["steps"]


def test_run_is_extended_through_the_start_of_averaging(run, assert_same_statistics, tmp_path):
    run(tmp_path / "straight", "time.dt=0.01")
    for end in (0.33, 1.27, 2):
        run(tmp_path / "extended", "time.dt=0.01", f"time.end={end}", resume=True)
    assert_same_statistics(tmp_path / "straight", tmp_path / "extended")
    assert [path.name for path in saved(tmp_path / "extended")] == ["step-0000000200", "step-0000000127"]


def test_extension_keeps_the_default_start_of_averaging(run, summary, case_file, tmp_path):
    case_file.write_text(case_file.read_text().replace("average_from = 0.5", ""))
    run(tmp_path)
    run(tmp_path, "time.end=3", resume=True)
    assert summary(tmp_path)["averaged_time"] == pytest.approx(2)


def test_finished_run_gets_its_results_back(run, summary, tmp_path):
    run(tmp_path)
    before = summary(tmp_path)
    for name in ("summary.json", "statistics.h5"):
        (tmp_path / name).unlink()
    run(tmp_path, resume=True)
    assert summary(tmp_path) == before


def test_finished_run_is_left_as_it_is(run, tmp_path):
    run(tmp_path)
    before = contents(tmp_path)
    run(tmp_path, "solver.precision=float32", resume=True)
    assert contents(tmp_path) == before


def test_changed_numerics_are_noted(run, summary, tmp_path):
    run(tmp_path)
    run(tmp_path, "solver.precision=float32", "time.cfl=0.5", "time.end=4", resume=True)
    assert summary(tmp_path)["warnings"] == ["time.cfl was 2.4 until t = 2", "solver.precision was float64 until t = 2"]
    history = read_statistics(tmp_path / "statistics.h5").history
    assert history.cfl[history.time > 2].max() < 0.6


DAMAGE = {
    "bit in the velocity": lambda folder: flip_a_bit(next(folder.glob("velocity*"))),
    "bit in the state": lambda folder: flip_a_bit(folder / "state.h5"),
    "empty state": lambda folder: (folder / "state.h5").write_bytes(b""),
    "missing velocity": lambda folder: next(folder.glob("velocity*")).unlink(),
    "missing checksums": lambda folder: (folder / "SHA256SUMS").unlink(),
    "empty checksums": lambda folder: (folder / "SHA256SUMS").write_bytes(b""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_checkpoint_gives_way_to_the_one_before(run, assert_same_statistics, tmp_path, damage):
    out = tmp_path / "out"
    run(out, "output.checkpoint_every=1.2")
    shutil.copytree(out, tmp_path / "straight")
    newest, older = saved(out)
    DAMAGE[damage](newest)
    said = run(out, resume=True).stdout
    assert f"{newest} is damaged" in said
    assert f"Resuming from {older}" in said
    assert_same_statistics(out, tmp_path / "straight")


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("flow.re_bulk=3000", "flow.re_bulk is 3000.0, but was 2800.0"),
        ("flow.re_tau=180", "flow.re_tau is 180.0, but was unset"),
        ("flow.box=[4,3]", "flow.box"),
        ("grid.modes=[8,16,8]", "grid.modes"),
        ("closure.model=pou-mor", "closure.model"),
        ("seed=1", "seed"),
        ("time.end=1", "time.end is 1, but the run has reached t = 2"),
        ("time.average_from=1", "averaging began at 0.5"),
    ],
)
def test_changed_physics_is_refused_by_key(run, tmp_path, override, cause):
    run(tmp_path)
    before = contents(tmp_path)
    result = run(tmp_path, "time.end=3", override, resume=True, check=False)
    assert (result.returncode, cause in result.stderr) == (1, True)
    assert contents(tmp_path) == before


def test_learned_closure_is_known_by_its_weights(run, tmp_path):
    copy = tmp_path / "copy.safetensors"
    shutil.copy(SHIPPED["pou-mor"], copy)
    run(tmp_path, "closure.model=pou-mor")
    run(tmp_path, f"closure.model={copy}", "time.end=2.5", resume=True)
    closure, provenance = load_closure("pou-mor")
    next(closure.parameters()).data += 0.01
    save_weights(copy, closure, provenance)
    assert "other weights" in run(tmp_path, f"closure.model={copy}", "time.end=3", resume=True, check=False).stderr


def test_a_refusal_names_the_shipped_weights_that_the_run_began_with(run, tmp_path):
    run(tmp_path, "closure.model=one-expert")
    assert "as in one-expert" in run(tmp_path, "closure.model=pou-mor", "time.end=3", resume=True, check=False).stderr


def test_used_folder_is_never_started_over(run, tmp_path):
    run(tmp_path)
    flip_a_bit(saved(tmp_path)[0] / "state.h5")
    before = contents(tmp_path)
    assert "already holds a run" in run(tmp_path, check=False).stderr
    assert "no sound checkpoint" in run(tmp_path, resume=True, check=False).stderr
    assert contents(tmp_path) == before
    shutil.rmtree(tmp_path / "checkpoints")
    assert "no sound checkpoint" in run(tmp_path, resume=True, check=False).stderr


def test_two_runs_cannot_share_a_folder(run, tmp_path):
    with locked(tmp_path, print):
        assert "another run is using" in run(tmp_path, resume=True, check=False).stderr
    run(tmp_path)


def test_full_disk_leaves_the_last_checkpoint_whole(run, summary, tmp_path, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    run(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "write_state", fail)
        assert "No space left" in run(tmp_path, "time.end=3", resume=True, check=False).stderr
    assert "at t = 2." in run(tmp_path, "time.end=3", resume=True).stdout
    assert summary(tmp_path)["time"] == 3


def test_wall_clock_limit_stops_with_results_marked_unfinished(run, summary, tmp_path):
    assert "Stopped at" in run(tmp_path, "time.wall_clock_limit=1e-6").stdout
    assert not summary(tmp_path)["finished"]
    assert "unfinished" in read_statistics(tmp_path / "statistics.h5").provenance.warnings[-1]
    run(tmp_path, resume=True)
    assert (summary(tmp_path)["finished"], summary(tmp_path)["warnings"]) == (True, [])
