"""Runs trials a few at a time, each in a process of its own with one thread."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Generator
from pathlib import Path

from eddywall.postprocess.files import replace_text
from eddywall.runs.bench.runner import ONE_THREAD
from eddywall.runs.driver.stopping import STOP_SIGNALS, StopRequest
from eddywall.runs.settings import dotted
from eddywall.runs.study import worker
from eddywall.runs.study.endings import Ending, record_ending
from eddywall.runs.study.plan import Trial

LOG_FILE = "log.txt"
POLL_SECONDS = 0.1


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_trials(trials: list[Trial], out: Path, jobs: int, stop: StopRequest) -> Generator[tuple[Trial, Ending]]:
    """Start the longest first, and yield each as it ends. After a `stop` the running ones checkpoint and leave."""
    waiting = sorted(trials, key=lambda trial: trial.work, reverse=True)
    running: dict[subprocess.Popen[bytes], Trial] = {}
    try:
        while (waiting or running) and not stop:
            while waiting and len(running) < jobs:
                trial = waiting.pop(0)
                running[_launch(trial, out / trial.folder)] = trial
            time.sleep(POLL_SECONDS)
            for process in [each for each in running if each.poll() is not None]:
                trial = running.pop(process)
                yield trial, _ending(trial, out / trial.folder, process.returncode)
    finally:
        for process in running:
            process.terminate()
        for process in running:
            process.wait()
    for process, trial in running.items():
        yield trial, _ending(trial, out / trial.folder, process.returncode)


def _launch(trial: Trial, folder: Path) -> subprocess.Popen[bytes]:
    folder.mkdir(parents=True, exist_ok=True)
    # JSON's numbers, strings and lists are TOML too.
    keys = dotted(trial.case.model_dump(mode="json", exclude_none=True))
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items()]
    replace_text(folder / worker.CASE_FILE, "".join(lines))
    with (folder / LOG_FILE).open("ab") as log:
        return subprocess.Popen(
            [sys.executable, "-m", worker.__name__, str(folder)],
            env=os.environ | ONE_THREAD,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )


def _ending(trial: Trial, folder: Path, exit_status: int) -> Ending:
    if -exit_status in STOP_SIGNALS:
        return Ending("unfinished", "stopped before its first step")
    log = (folder / LOG_FILE).read_text(encoding="utf-8", errors="replace")
    return record_ending(trial, folder, exit_status, log.strip().rpartition("\n")[2])
