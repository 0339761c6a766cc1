"""The Python interface, beyond the examples of the manual."""

import sys

import pytest
import torch

from eddywall.closure.classical.eddy_viscosity import EddyViscosity, magnitude
from eddywall.closure.classical.gradient_models import Vreman
from eddywall.closure.weights import load_weights
from eddywall.runs import api

UNEQUAL_RANKS = """
import sys, torch
from eddywall.closure.pou_mor.stress import Architecture, PouMorStress
from eddywall.runs.api import run

torch.seed()
run(*sys.argv[1:], closure=PouMorStress(Architecture()))
"""


class Mine(EddyViscosity):
    def __init__(self, size=()):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(size))
        self.fixed = torch.nn.Parameter(torch.tensor(1e-4), requires_grad=False)
        self.unused = torch.nn.Conv2d(1, 2, 3)

    def viscosity(self, flow):
        return self.fixed * self.scale.exp() * magnitude(flow.strain)


@pytest.mark.parametrize("backend", ["torch", "penalized"])
def test_unrolling_equals_stepping(case_file, backend):
    simulation = api.build_simulation(case_file, ["closure.model=pou-mor", f"solver.backend={backend}"])
    later = simulation.unroll(simulation.velocity(), 0.01, 3)
    for _ in range(3):
        simulation.step(0.01)
    assert later.requires_grad
    torch.testing.assert_close(later.detach(), simulation.velocity(), rtol=0, atol=1e-12)


def test_a_module_runs_as_its_name_does(run, case_file, summary, assert_same_statistics, tmp_path):
    run(tmp_path / "name", "closure.model=vreman")
    api.run(case_file, tmp_path / "module", closure=Vreman())
    assert_same_statistics(tmp_path / "name", tmp_path / "module")
    assert summary(tmp_path / "module")["case"]["closure"]["model"] == "Vreman"
    assert summary(tmp_path / "module")["warnings"] == []


def test_weights_of_unknown_origin_are_noted_and_may_not_change(case_file, summary, tmp_path):
    api.run(case_file, tmp_path, ["time.end=0.6"], closure=Mine())
    assert "do not say what they were fitted to" in summary(tmp_path)["warnings"][0]
    with pytest.raises(ValueError, match="has other weights"):
        api.run(case_file, tmp_path, closure=Mine(), resume=True)


def test_ranks_with_different_weights_are_refused(mpirun, case_file, tmp_path):
    result = mpirun(2, sys.executable, "-c", UNEQUAL_RANKS, case_file, tmp_path / "out", check=False)
    assert result.returncode != 0
    assert "other weights on each rank" in result.stderr


def test_any_module_trains_and_only_its_own_class_reads_the_weights(samples, run):
    path = samples / "mine.safetensors"
    api.train("recipe.toml", path, ["model={}"], closure=Mine())
    trained = load_weights(path, Mine())[0]
    assert (trained.scale != 1, trained.fixed == 1e-4) == (True, True)
    assert "weights of a Mine, but not its code" in run("out", f"closure.model={path}", check=False).stderr
    for closure, cause in ((Vreman(), "not of a Vreman"), (Mine(size=2), "do not fit this Mine")):
        with pytest.raises(ValueError, match=cause):
            api.build_simulation("case.toml", closure=closure, weights=path)
    with pytest.raises(ValueError, match="Vreman has no weights to train"):
        api.train("recipe.toml", "other.safetensors", ["model={}"], closure=Vreman())
