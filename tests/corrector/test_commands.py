"""`eddywall train` on a corrector's recipe, and the corrector's studies."""

import json
import re
from pathlib import Path

import pytest
import torch

from eddywall.closure.corrector.storage import load_corrector
from eddywall.closure.weights_file import read_weights, write_weights
from eddywall.runs import RECIPES
from eddywall.runs.api import train
from eddywall.runs.settings import dotted_keys, load_settings
from eddywall.runs.study.learning.catalogue import load_learning_study
from eddywall.runs.study.learning.command import run_learning_study, select_entries
from eddywall.runs.study.learning.corrector_data import Dns
from eddywall.runs.training.corrector_recipe import CorrectorRecipe

ON_CPU = "training.device=cpu"


@pytest.fixture(scope="module")
def trained(overrides, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "corrector.safetensors"
    train("corrector", out, [*overrides, ON_CPU])
    return out


def test_the_file_records_its_problem_and_gives_seeded_draws(trained, data_file, series):
    corrector = load_corrector(trained)
    assert corrector.discretisation == series.discretisation
    assert corrector.provenance["data"]["sha256"] == series.data.sha256
    assert str(data_file.parent) not in json.dumps(corrector.provenance)
    mean, first, again, other = (corrector.network(seed).zero_sigma for seed in (None, 1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert not torch.equal(first, mean)


def test_the_report_scores_the_corrector_beside_the_references(trained):
    report = json.loads(Path(f"{trained}.scores.json").read_text())
    assert list(report["forecasts"]) == ["corrector", "persistence", "frozen-advection", "bare-solver"]
    own = report["forecasts"]["corrector"]
    assert all(elbo < each for elbo, each in zip(own["elbo"], own["log_likelihood"], strict=True))
    assert own["r2"][-1] > report["forecasts"]["persistence"]["r2"][-1]
    assert Path(f"{trained}.png").read_bytes().startswith(b"\x89PNG")


def test_a_stopped_training_resumes_to_the_same_weights(trained, overrides, tmp_path):
    out = tmp_path / "resumed.safetensors"
    train("corrector", out, [*overrides, ON_CPU, "training.wall_clock_limit=1e-6"])
    assert not out.exists()
    with pytest.raises(ValueError, match=r"training\.lead_in: differs"):
        train("corrector", out, [*overrides, ON_CPU, "training.lead_in=1"], resume=True)
    train("corrector", out, [*overrides, ON_CPU], resume=True)
    torch.testing.assert_close(read_weights(out, "corrector")[0], read_weights(trained, "corrector")[0], atol=0, rtol=0)


def test_euler_steps_and_point_weights_train_too(overrides, tmp_path, capsys):
    train("corrector", tmp_path / "euler", [*overrides, "solver.scheme=euler", "model.posterior=false"])
    assert "has not found the walls" in capsys.readouterr().out
    corrector = load_corrector(tmp_path / "euler")
    assert len(corrector.discretisation.time_scheme()) == 4
    with pytest.raises(ValueError, match="no posterior"):
        corrector.network(0)


@pytest.mark.validation
@pytest.mark.parametrize("parallel", ["ddp", "fsdp"])
def test_two_processes_give_the_weights_of_one(trained, overrides, torchrun, tmp_path, parallel):
    settings = [f"--set={each}" for each in (*overrides, ON_CPU, f"training.parallel={parallel}")]
    torchrun("--no-python", "eddywall", "train", "corrector", "--out", tmp_path / "two", *settings)
    two, one = (read_weights(each, "corrector")[0] for each in (tmp_path / "two", trained))
    torch.testing.assert_close(two, one, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.file=absent.h5", "data.file: .*not a file"),
        ("data.modes=[16,13,6]", r"data.modes: .*at most the data's \[8, 8\]"),
        ("data.solid_cells=5", "data.solid_cells: "),
        ("model.modes=[8,8,8]", "model.modes: "),
        ("model={gates='fixed',zero_expert=false}", "model: gates = fixed needs zero_expert"),
        ("training.lead_in=50", "training.lead_in and training.window: .*too few"),
        ("assessment.horizon=50", "assessment.horizon: .*too few"),
        ("assessment.horizon=1", "assessment.horizon: must be at least"),
    ],
)
def test_a_bad_recipe_is_refused_by_key(overrides, tmp_path, override, message):
    with pytest.raises(ValueError, match=message):
        train("corrector", tmp_path / "out", [*overrides, override])


def test_weights_that_do_not_fit_their_header_are_refused(trained, tmp_path):
    tensors, header = read_weights(trained, "corrector")
    write_weights(tmp_path / "wider", "corrector", tensors, header | {"design": {"width": 9}})
    with pytest.raises(ValueError, match="do not make a corrector"):
        load_corrector(tmp_path / "wider")


@pytest.mark.parametrize(("name", "models"), [("ablation", ["control", "all"]), ("baselines", ["wavelet"])])
def test_a_study_scores_its_models_and_references(overrides, tiny_dns, tmp_path, name, models):
    own_data = [f"dns.{key}={json.dumps(value)}" for key, value in tiny_dns.model_dump().items()]
    study = load_learning_study(name, [*(overrides if name == "baselines" else overrides[1:] + own_data), "seeds=[0]"])
    run_learning_study(study, select_entries(study, [*models, "bare-solver"]), tmp_path, 1, print)
    *learned, bare = json.loads((tmp_path / "results.json").read_text())
    assert [row["model"] for row in learned] == models
    assert all(row["error"] == 1 - row["r2_long"] and row["elbo_short"] > row["elbo_long"] for row in learned)
    assert bare["parameters"] == 0
    assert bare["mae_short"] < bare["mae_long"]
    assert (tmp_path / "figures/gates.png").exists() == (name == "ablation")


@pytest.mark.parametrize(
    ("override", "message"),
    [("training.seed=1", "training.seed: "), ("models.cnn.model.gates=fixed", "models.cnn: gates = fixed needs")],
)
def test_a_bad_study_is_refused_by_key(override, message):
    with pytest.raises(ValueError, match=message):
        load_learning_study("baselines", [override])


def test_the_files_for_the_papers_size_are_valid():
    assert load_settings(CorrectorRecipe, "corrector-paper", [], RECIPES).training.rate(2000) == pytest.approx(2.5e-3)
    assert [len(load_learning_study(f"{name}-paper").models) for name in ("ablation", "baselines")] == [5, 4]


def test_every_key_is_documented():
    manual = (Path(__file__).parents[2] / "docs/corrector.md").read_text()
    keys = [*dotted_keys(CorrectorRecipe), *dotted_keys(Dns)]
    assert [key for key in keys if not re.search(rf"[`.]{key.rpartition('.')[2]}\b", manual)] == []
