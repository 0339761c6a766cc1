"""Posterior-predictive ensembles of a stress closure, from `eddywall run` to the report."""

import json
import shutil

import numpy as np
import pytest
import torch

from eddywall.closure.pou_mor.stress import Architecture, PouMorStress
from eddywall.closure.weights import Provenance, load_weights, save_weights
from eddywall.postprocess.ensemble import predictive_interval
from eddywall.postprocess.report.flow_plots import draw_history
from eddywall.postprocess.report.profile_plots import draw_mean_velocity, draw_rms
from eddywall.postprocess.report.runs import load_runs
from eddywall.postprocess.report.spectrum_plots import draw_spectra

SIGMA = 0.3


@pytest.fixture
def posterior(tmp_path):
    torch.manual_seed(0)
    closure, path = PouMorStress(Architecture(2, 8, 4, 2)), tmp_path / "posterior.safetensors"
    log_sigmas = {name: torch.full_like(each, np.log(SIGMA)) for name, each in closure.named_parameters()}
    save_weights(path, closure, Provenance(), log_sigmas)
    return path


def flat(path, draw):
    return torch.nn.utils.parameters_to_vector(load_weights(path, draw=draw)[0].parameters()).detach()


def test_draws_scatter_about_the_means_and_repeat(posterior):
    noise = torch.stack([flat(posterior, draw) - flat(posterior, None) for draw in (1, 2)])
    torch.testing.assert_close(noise.cov(), SIGMA**2 * torch.eye(2), rtol=0, atol=0.15 * SIGMA**2)
    assert torch.equal(flat(posterior, 1), flat(posterior, 1))


@pytest.mark.parametrize("count", [2, 5, 40])
def test_the_interval_covers_nine_tenths_of_further_members(count):
    further, *members = np.random.default_rng(0).normal(3, 2, (count + 1, 20000))
    low, high = predictive_interval(members)
    assert np.mean((low < further) & (further < high)) == pytest.approx(0.9, abs=0.01)


def test_an_ensemble_grows_on_resuming_and_is_reported(run, eddywall, posterior, tmp_path, assert_same_statistics):
    out, keys = tmp_path / "out", (f"closure.model={posterior}", "time.end=1")
    run(out, *keys, "closure.members=2")
    run(out, *keys, "closure.members=3", resume=True)
    run(tmp_path / "third", *keys, "closure.draw=3")
    assert_same_statistics(out / "members/3", tmp_path / "third")
    refusal = run(tmp_path / "third", *keys, "closure.draw=2", resume=True, check=False)
    assert "closure.draw is 2, but was 3" in refusal.stderr

    (report,) = runs = load_runs([out])
    re_tau = [member.assessment.flow["re_tau"].value for member in report.members]
    assert len(set(re_tau)) == 3
    assert report.intervals()["re_tau"] == pytest.approx(predictive_interval(re_tau))
    for figure in (draw_history(runs), draw_mean_velocity(runs), draw_rms(runs), draw_spectra(runs, "z")):
        assert all(len(axes.collections) == 1 for axes in figure.axes)

    shutil.rmtree(out / "members/2")
    assert [member.name for member in load_runs([out])[0].members] == ["1", "3"]
    run(out / "members/2", *keys, "closure.draw=2", "time.end=0.7")
    (record,) = json.loads(eddywall("report", out, "--json").stdout)["runs"]
    assert record["ensemble"]["members"] == 2
    assert "Only 2 of the ensemble's 3 members have ended." in record["notes"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["closure.members=4"], "smagorinsky has no posterior"),
        (["closure.members=4", "closure.model=pou-mor"], "holds no posterior to draw from"),
        (["closure.members=1"], "closure.members: should be greater than or equal to 2"),
        (["closure.members=2", "closure.draw=1"], "give either closure.members"),
    ],
)
def test_an_impossible_ensemble_is_refused_before_any_work(run, tmp_path, overrides, message):
    assert message in run(tmp_path / "out", *overrides, check=False).stderr
    assert not (tmp_path / "out").exists()
