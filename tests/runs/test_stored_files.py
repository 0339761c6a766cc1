"""What users stored with format version 1 opens whole. The files in `samples/1` must never be changed or remade."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray
from safetensors.torch import load_file

from eddywall.closure.corrector.storage import load_corrector
from eddywall.closure.operators.api import load_operator, predict
from eddywall.closure.training.data_set import open_data_set
from eddywall.closure.weights import load_weights
from eddywall.postprocess.statistics import pool, read_statistics
from eddywall.runs.driver.checkpoints import saved_checkpoints
from eddywall.runs.driver.fields import open_field
from eddywall.runs.jhtdb import database
from eddywall.runs.jhtdb.frame_cache import FrameCache

RUN = ("run", "case.toml", "--set=closure.model=closure.safetensors")
FILTER = ("--modes", 6, 10, 4, "--validation", 0.4, "--gap", 0)

pytestmark = pytest.mark.usefixtures("samples")


def frames(path):
    with open_data_set(Path(path)) as data:
        return torch.cat([data.frames(part, range(data.length(part))) for part in ("train", "validation")], dim=1)


def test_statistics_and_summary(summary):
    statistics, stored = read_statistics("run/statistics.h5"), summary(Path("run"))
    assert pool(statistics.batches).wall_shear_stress ** 0.5 * 2800 == pytest.approx(stored["re_tau"], rel=1e-12)
    assert json.loads(statistics.provenance.case) == stored["case"]
    assert statistics.provenance.closure_sha256 == load_weights(Path("closure.safetensors"))[1].sha256


def test_a_checkpoint_and_its_weights_give_the_stored_result(eddywall, assert_same_statistics):
    resumed = shutil.copytree("run", Path("resumed"))
    shutil.rmtree(saved_checkpoints(resumed / "checkpoints")[0])
    assert "Resuming from" in eddywall(*RUN, "--out", resumed, "--resume").stdout
    assert_same_statistics(Path("run"), resumed)


def test_snapshots_give_the_stored_set_and_fields(eddywall):
    assert open_field(Path("run/snapshots/snapshot-0000000004")).time == 1
    eddywall("data", "filter", "run", *FILTER, "--out", "new.h5")
    torch.testing.assert_close(frames("new.h5"), frames("set.h5"))
    eddywall("export", "run")
    with xarray.open_dataset("run/fields/snapshot-0000000004.h5") as new, xarray.open_dataset("field.h5") as stored:
        xarray.testing.assert_allclose(new, stored)


def test_a_training_checkpoint_gives_the_stored_weights(eddywall):
    stored = {name: each.clone() for name, each in load_file("trained.safetensors").items()}
    log = Path("trained.safetensors.log.jsonl").read_text().splitlines()
    Path("trained.safetensors").unlink()
    eddywall("train", "recipe.toml", "--out", "trained.safetensors", "--resume")
    torch.testing.assert_close(load_file("trained.safetensors"), stored, rtol=0, atol=2e-3)
    assert Path("trained.safetensors.log.jsonl").read_text().splitlines()[:4] == log[:4]


def test_a_report_keeps_its_keys(eddywall):
    (stored,) = json.loads(Path("report.json").read_text())["runs"]
    (new,) = json.loads(eddywall("report", "run", "--reference", "made-up.means", "--json").stdout)["runs"]
    assert new.keys() >= stored.keys()
    assert new["scores"]["mean_velocity"] == pytest.approx(stored["scores"]["mean_velocity"])


def test_a_study_is_not_run_again(eddywall):
    (stored,) = json.loads(Path("study/results.json").read_text())
    assert "0 of 1 runs are left" in eddywall("study", "study.toml", "--out", "study").stdout
    (new,) = json.loads(Path("study/results.json").read_text())
    assert new.keys() >= stored.keys()
    assert new["error"] == pytest.approx(stored["error"])


def test_a_cutout_and_a_frame_cache_hold_the_same_frames(eddywall, monkeypatch):
    monkeypatch.setattr(database, "CHANNEL", database.Database((20, 24, 12)))
    eddywall("data", "import", "cutout.h5", *FILTER, "--out", "new.h5")
    torch.testing.assert_close(frames("new.h5"), frames("streamed.h5"))
    points, means = FrameCache(Path("frames"), (6, 10, 4), "box", (3, 10, 4, 6)).load(1)
    assert points == 20 * 24 * 12
    assert np.diff(-np.cos(np.linspace(0, np.pi, 11))) @ means[0].mean((1, 2)) / 2 == pytest.approx(1, abs=1e-3)


def test_an_operator_a_posterior_and_a_corrector_give_the_stored_outputs(eddywall, monkeypatch):
    monkeypatch.chdir("roles")
    stored, inputs = np.load("outputs.npz"), np.load("pairs.npz")["inputs"]
    np.testing.assert_allclose(predict(load_operator("operator.safetensors"), inputs), stored["operator"], atol=1e-5)
    Path("operator.safetensors").unlink()
    eddywall("train", "operator.toml", "--out", "operator.safetensors", "--resume")
    np.testing.assert_allclose(predict(load_operator("operator.safetensors"), inputs), stored["operator"], atol=1e-5)

    drawn = load_weights(Path("posterior.safetensors"), draw=1)[0]
    np.testing.assert_allclose(drawn.hidden_weight.detach(), stored["draw"], atol=1e-6)
    field = torch.linspace(0, 1, 3 * 16 * 8 * 12).view(1, 3, 16, 8, 12).sin()
    for name, values in zip(("mean", "sigma"), load_corrector("corrector.safetensors").network(1)(field), strict=True):
        np.testing.assert_allclose(values[..., 0, 0], stored[name], atol=1e-6)
