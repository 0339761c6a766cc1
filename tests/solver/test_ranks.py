"""A flow does not depend on the number of ranks that share it."""

import sys
from functools import cache
from pathlib import Path

import pytest
import torch

SCRIPT = Path(__file__).with_name("run_on_ranks.py")


@pytest.fixture(scope="module")
def outcomes(mpirun, tmp_path_factory):
    @cache
    def run(ranks, steps):
        path = tmp_path_factory.mktemp("ranks") / "outcomes.pt"
        mpirun(ranks, sys.executable, SCRIPT, path, steps, timeout=300)
        saved = torch.load(path)
        assert saved["ranks"] == ranks
        return saved

    return run


@pytest.mark.parametrize("backend", ["torch", "dedalus", "penalized"])
@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("steps", [10, pytest.param(100, marks=pytest.mark.validation)])
def test_ranks_agree(outcomes, backend, ranks, steps):
    torch.testing.assert_close(outcomes(ranks, steps)[backend], outcomes(1, steps)[backend], rtol=0, atol=1e-9)


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_a_seed_gives_one_initial_field(outcomes, backend, ranks):
    torch.testing.assert_close(
        outcomes(ranks, 10)[backend]["start"], outcomes(1, 10)["torch"]["start"], rtol=0, atol=1e-14
    )
