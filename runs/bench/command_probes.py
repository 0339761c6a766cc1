"""How long a user waits for whole commands."""

import subprocess
import sys
import tempfile
from pathlib import Path

from eddywall.runs.bench.meters import seconds
from eddywall.runs.bench.plan import Probe
from eddywall.runs.driver.job import run_case


def _eddywall(*arguments: str | Path) -> None:
    command = [sys.executable, "-c", "from eddywall.runs.cli import main; main()", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def help_text(probe: Probe, scratch: Path) -> dict[str, float]:
    return {"seconds": seconds(lambda: _eddywall("--help"), warm_up=1)}


def start_up(probe: Probe, scratch: Path) -> dict[str, float]:
    """With the kernels already in their cache."""
    flags = [f"--set={override}" for override in (*probe.overrides(), "time.dt=0.01", "time.end=0.01")]

    def run() -> None:
        _eddywall("run", probe.case, "--out", tempfile.mkdtemp(dir=scratch), *flags)

    return {"seconds": seconds(run, warm_up=1, least=1)}


def report(probe: Probe, scratch: Path) -> dict[str, float]:
    run_case(probe.case, scratch, [*probe.overrides(), "time.average_from=0", "time.end=10"])
    return {"seconds": seconds(lambda: _eddywall("report", scratch), warm_up=0, least=1)}
