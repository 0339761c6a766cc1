"""Runs that are killed again and again, or that go on for long."""

import json
import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from eddywall.postprocess.statistics import read_statistics
from eddywall.runs.driver.checkpoints import saved_checkpoints
from eddywall.runs.driver.fields import open_field

pytestmark = pytest.mark.validation

# A checkpoint after every other step puts most of the time, and so most kills, into writing.
KILLED = (
    *("grid.modes=[12,16,8]", "flow.re_bulk=2800", "solver.precision=float64", "solver.device=cpu"),
    *("time.dt=0.01", "time.average_from=0", "output.checkpoint_every=0.02", "output.snapshot_every=0.1"),
)
KILLS = 50


def command(out, *overrides):
    return ["eddywall", "run", "les1000", "--out", str(out), "--resume", *(f"--set={each}" for each in overrides)]


def newest(out):
    return next(iter(saved_checkpoints(out / "checkpoints")), None)


def family(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(each for child in children for each in family(int(child)))]


def kill_while_running(out, ranks, delay):
    """Returns whether a checkpoint, a snapshot or the statistics were being written."""
    launcher, before = ["mpirun", "-n", str(ranks)] * (ranks > 1), newest(out)
    arguments = [*launcher, *command(out, *KILLED, "time.end=1000")]
    with subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        while newest(out) == before:
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(delay)
        for pid in reversed(family(process.pid)):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        assert "damaged" not in process.stdout.read()
    return any(out.rglob("*partial"))


def test_fifty_kills_change_nothing(tmp_path):
    killed, straight, chance = tmp_path / "killed", tmp_path / "straight", random.Random(0)
    in_writes = sum(
        kill_while_running(killed, (1, 1, 1, 2, 3)[number % 5], chance.uniform(0, 0.2)) for number in range(KILLS)
    )
    print(f"{in_writes} of {KILLS} kills fell in a write, up to {newest(killed).name}")
    assert in_writes >= 5
    end = f"time.end={open_field(newest(killed)).time + 0.1}"
    subprocess.run(command(killed, *KILLED, end), check=True)
    subprocess.run(command(straight, *KILLED, end, "output.checkpoint_every=1000"), check=True)

    folders = [[newest(out), *sorted(out.glob("snapshots/snapshot-*"))] for out in (killed, straight)]
    for pair in zip(*folders, strict=True):
        np.testing.assert_allclose(*(open_field(each).columns(slice(0, 6)) for each in pair), rtol=0, atol=1e-10)
    one, other = (read_statistics(out / "statistics.h5") for out in (killed, straight))
    for record, counterpart in [*zip(one.batches, other.batches, strict=True), (one.history, other.history)]:
        for name, values in asdict(record).items():
            np.testing.assert_allclose(values, getattr(counterpart, name), rtol=1e-10, atol=1e-10, err_msg=name)


def test_memory_is_flat_over_50000_steps(tmp_path):
    case = ("grid.modes=[8,16,8]", "flow.re_bulk=2800", "solver.device=cpu", "time.dt=0.02", "time.average_from=0")
    resident = {}
    with subprocess.Popen(command(tmp_path, *case, "time.end=1020", "output.checkpoint_every=20")) as process:
        while process.poll() is None:
            with suppress(FileNotFoundError):
                steps = json.loads((tmp_path / "summary.json").read_text())["steps"]
                resident.setdefault(steps, 4096 * int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]))
            time.sleep(0.05)
    assert process.returncode == 0
    early, late = (max(size for steps, size in resident.items() if steps <= last) for last in (5000, 50000))
    print(f"{early / 1e6:.1f} MB by step 5000, and {late / 1e6:.1f} MB by step 50000")
    assert max(resident) >= 50000
    assert late - early < 5e6
