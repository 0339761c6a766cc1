import subprocess
import sys

import pytest
import torch

from eddywall.closure.operators.processes import choose_device


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def device():
    """A GPU where there is one."""
    return choose_device()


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
