"""Real processes: mpirun, signals and failures."""

import os
import signal
import subprocess
import sys
import time

import pytest

from eddywall.runs.driver.checkpoints import saved_checkpoints

ONE_RANK_FAILS = """
from eddywall.runs.cli import main
from eddywall.solver.simulation import Simulation

def step(self, dt):
    if self.grid.ranks.rank == 1:
        raise ValueError("a fault of this rank alone")
    sound_step(self, dt)

sound_step, Simulation.step = Simulation.step, step
main()
"""

COUNT_THREADS = """
import atexit, sys
from eddywall.runs.cli import main

atexit.register(lambda: print("threads:", sys.modules["torch"].get_num_threads()))
main()
"""


def assert_fails_once(result, cause):
    assert result.returncode != 0
    assert (result.stdout + result.stderr).count(cause) == 1
    assert "Traceback" not in result.stderr


def test_too_many_ranks_are_refused_once(run, tmp_path):
    assert_fails_once(run(tmp_path, "grid.modes=[4,8,4]", ranks=3, check=False), "at most min(nx / 2, ny) = 2 ranks")


def test_a_lone_run_keeps_to_one_thread(case_file, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", COUNT_THREADS, "run", case_file, "--out", tmp_path / "run"]
    assert subprocess.check_output(command, env=environment, text=True).endswith("threads: 1\n")


def test_bad_flag_is_refused_once(mpirun):
    assert_fails_once(mpirun(2, "eddywall", "run", "demo", check=False), "Missing option")


def test_blow_up_stops_every_rank_and_writes_nothing(run, tmp_path):
    result = run(tmp_path, "time.dt=3", "time.end=3000", "output.checkpoint_every=3000", ranks=2, check=False)
    assert_fails_once(result, "the flow diverged")
    assert not (tmp_path / "statistics.h5").exists()


def test_failure_of_one_rank_ends_all(mpirun, case_file, tmp_path):
    result = mpirun(2, sys.executable, "-c", ONE_RANK_FAILS, "run", case_file, "--out", tmp_path, check=False)
    assert result.returncode == 1
    assert "a fault of this rank alone" in result.stderr


def test_run_moves_between_rank_counts_and_back_ends(run, summary, assert_same_statistics, tmp_path):
    pytest.importorskip("dedalus")
    case, moved = ("time.dt=0.02", "time.average_from=0.1", "closure.model=pou-mor"), tmp_path / "moved"
    run(tmp_path / "straight", *case, "time.end=1")
    run(moved, *case, "time.end=0.46", "solver.backend=dedalus", ranks=2)
    run(moved, *case, "time.end=0.66", resume=True, ranks=3)
    run(moved, *case, "time.end=1", resume=True)
    assert_same_statistics(tmp_path / "straight", moved)
    assert summary(moved)["closure_calls"] == 50


def test_free_step_and_statistics_do_not_depend_on_the_ranks(run, assert_same_statistics, tmp_path):
    case = ("closure.model=vreman", "grid.modes=[10,17,8]", "time.end=6")
    run(tmp_path / "one", *case)
    assert run(tmp_path / "two", *case, ranks=2).stdout.count("Finished") == 1
    assert_same_statistics(tmp_path / "one", tmp_path / "two")


@pytest.mark.parametrize(
    ("launcher", "number"),
    [([], signal.SIGINT), ([], signal.SIGUSR1), ([], signal.SIGKILL), (["mpirun", "-n", "2"], signal.SIGTERM)],
)
def test_signalled_run_resumes_to_the_straight_one(run, case_file, assert_same_statistics, tmp_path, launcher, number):
    out, case = tmp_path / "out", ("flow.re_bulk=500", "time.dt=0.02", "time.average_from=0")
    flags = [f"--set={each}" for each in (*case, "time.end=1e5", "output.checkpoint_every=0.2")]
    command = [*launcher, "eddywall", "run", case_file, "--out", out, *flags]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=os.environ | {"MPIEXEC_TIMEOUT": "120"}) as process:
        try:
            while process.poll() is None and not (out / "summary.json").exists():
                time.sleep(0.02)
            process.send_signal(number)
            assert process.wait(timeout=60) == (-number if number == signal.SIGKILL else 0)
        finally:
            process.kill()
    steps = int(saved_checkpoints(out / "checkpoints")[0].name.removeprefix("step-"))
    end = f"time.end={0.02 * (steps + 20)}"
    run(out, *case, end, resume=True)
    run(tmp_path / "straight", *case, end)
    assert_same_statistics(out, tmp_path / "straight")
