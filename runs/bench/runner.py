"""Takes the planned measurements, each in a fresh process with one thread."""

import json
import math
import os
import platform
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import torch

from eddywall.runs.bench.plan import DEFAULT_BASELINE, GROUPS, Probe, Row

FORMAT, FORMAT_VERSION = "eddywall-benchmark", 1
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}

type Record = dict[str, Any]


def run_benchmark(groups: Sequence[str], baseline: Path | None, rounds: int, say: Callable[[str], None]) -> Record:
    """A row for each measurement of `groups`: its least `seconds`, or else why it `failed` or was `skipped`."""
    if unknown := [group for group in groups if group not in GROUPS]:
        raise ValueError(f"--only: {unknown[0]!r} is not one of {', '.join(GROUPS)}")
    if baseline is not None and not baseline.is_file():
        raise FileNotFoundError(f"--baseline: {baseline} is not a file")
    plan = {group: list(GROUPS[group]()) for group in groups}
    answers: dict[Probe, list[Record]] = defaultdict(list)
    for number, (group, rows) in product(range(1, rounds + 1), plan.items()):
        say(f"Round {number} of {rounds}: measuring the group {group}")
        for probe in (each for row in rows for each in (row.probe, row.unit) if each is not None):
            if len(answers[probe]) < number:
                answers[probe].append(measure_probe(probe, baseline or DEFAULT_BASELINE))
    # Other work on a machine only ever adds time. A failure in any round is kept.
    fastest = {probe: min(each, key=lambda answer: answer.get("seconds", 0)) for probe, each in answers.items()}
    records = [{"group": group, **_record(row, fastest)} for group, rows in plan.items() for row in rows]
    machine = _machine()
    return {"format": FORMAT, "format_version": FORMAT_VERSION, "machine": machine, "rounds": rounds, "rows": records}


def _record(row: Row, answers: dict[Probe, Record]) -> Record:
    record = {"name": row.name, **row.probe._asdict(), **answers[row.probe]}
    if "seconds" not in record:
        return record
    modes = math.prod(row.probe.modes)
    if row.probe.kind in ("step", "baseline"):
        record["nanoseconds_per_mode"] = 1e9 * record["seconds"] / modes
    if "peak_bytes" in record:
        record["bytes_per_mode"] = record["peak_bytes"] / modes
    if row.unit is not None and "seconds" in (unit := answers[row.unit]):
        record |= {"relative_cost": record["seconds"] / unit["seconds"], "relative_to": row.unit_name}
    return record


def measure_probe(probe: Probe, baseline: Path) -> Record:
    if obstacle := _obstacle(probe, baseline):
        return {"skipped": obstacle}
    if probe.kind == "baseline":
        command = [sys.executable, str(baseline), *map(str, probe.modes)]
    else:
        command = [sys.executable, "-m", "eddywall.runs.bench.worker", json.dumps(probe)]
    if probe.ranks > 1:
        command = ["mpirun", "-n", str(probe.ranks), *command]
    done = subprocess.run(
        command, env=os.environ | ONE_THREAD, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    answers = [line for line in done.stdout.splitlines() if line.startswith("{")]
    if done.returncode or not answers:
        return {"failed": done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode} and no answer"}
    answer = json.loads(answers[-1])
    return {"seconds": answer["seconds_per_step"]} if probe.kind == "baseline" else answer


def _obstacle(probe: Probe, baseline: Path) -> str | None:
    if probe.backend == "dedalus" and find_spec("dedalus") is None:
        return "Dedalus is not installed"
    if probe.kind == "peer_fno" and find_spec("neuralop") is None:
        return "neuraloperator is not installed"
    if probe.kind == "baseline" and not baseline.is_file():
        return "no --baseline script"
    if probe.device == "cuda" and not torch.cuda.is_available():
        return "no GPU"
    if probe.ranks > 1 and shutil.which("mpirun") is None:
        return "no mpirun"
    return None


def _machine() -> Record:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.is_file() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "processor": next(names, platform.machine()),
        "cores": os.cpu_count(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "eddywall": version("eddywall"),
        "torch": torch.__version__,
    }
