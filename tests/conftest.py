"""Fixtures shared by every test."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

torch.set_num_threads(1)

REPOSITORY = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def mpirun():
    """`mpirun(ranks, *command)` runs a command under the real launcher and returns its `CompletedProcess`."""

    def run(ranks, *command, timeout=120, check=True):
        # The launcher's own time limit ends every rank; killing the launcher could leave them spinning.
        environment = os.environ | {"OMP_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": str(int(timeout))}
        result = subprocess.run(
            ["mpirun", "-n", str(ranks), *map(str, command)],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout + 10,
        )
        if check and result.returncode != 0:
            pytest.fail(f"mpirun ended with status {result.returncode}\n{result.stdout}\n{result.stderr}")
        return result

    return run


@pytest.fixture
def torchrun():
    """`torchrun(*arguments)` runs two processes on this machine under the real launcher, and returns their output."""

    def run(*arguments):
        launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
        command = ["timeout", "200", *launcher, "--nproc-per-node", "2", *map(str, arguments)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def reference_data(monkeypatch):
    """The folder of reference statistics beside the repository, set as `EDDYWALL_DATA`."""
    folder = REPOSITORY.parent / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip(f"no reference statistics in {folder}")
    monkeypatch.setenv("EDDYWALL_DATA", str(folder))
    return folder
