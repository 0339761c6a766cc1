"""The Poisson and Bregman studies from the command line, at the least size that shows their results."""

import json

import pytest
import torch

from eddywall.closure.operators.deeponet import DeepONet
from eddywall.closure.operators.storage import load_operator
from eddywall.closure.operators.supervised import mean_error, relative_errors
from eddywall.runs.cli import main
from eddywall.runs.study.learning.catalogue import load_learning_study
from eddywall.runs.study.learning.pairs import fit, read_samples
from eddywall.runs.study.learning.poisson_figures import extension_comparison
from eddywall.runs.study.learning.study import Trial

BRIEF = ["seeds=[0]", "search.learning_rates=[0.01]"]
POISSON = [
    *BRIEF,
    *("data={samples=[8,2,2], points=12, mesh_size=0.2}", "training.steps=2", "weights=3000"),
    *("pou_mor={experts=[1,2], modes=6, depth=1}", "deeponet={depth=3}", "fno={modes=6, depth=1}"),
]
BREGMAN = [
    *BRIEF,
    *("depths=[2]", "burgers.data.samples=[16,4,4]", "burgers.training.steps=4", "navier_stokes.training.steps=2"),
    "navier_stokes.data={trajectories=[2,1,1], pairs=2, points=12, solver_modes=16, spin_up=0.1, time=0.05}",
]


def study(name, out, overrides, *options, status=0):
    with pytest.raises(SystemExit) as ending:
        main(["study", name, "--out", str(out), "--jobs=1", *(f"--set={each}" for each in overrides), *options])
    assert ending.value.code == status
    return None if status else json.loads((out / "results.json").read_text())


def test_the_poisson_study_gives_its_rows_and_figures(tmp_path):
    rows = study("poisson", tmp_path, POISSON)
    assert [row["model"] for row in rows] == ["pou-mor-1", "pou-mor-2", "deeponet", "fno", "linear"]
    assert [row["parameters"] for row in rows] == pytest.approx([3000] * 4 + [0], rel=0.15)
    assert 0 < rows[-1]["error"] < 0.2 < min(row["error"] for row in rows[:-1])
    assert {path.stem for path in tmp_path.glob("figures/*.png")} == {"errors", "extension", "gates", "predictions"}


def test_the_bregman_study_reports_the_test_error_of_the_weights_that_it_keeps(tmp_path):
    rows = study("bregman", tmp_path, BREGMAN, "--skip=residual-fno-2")
    names = [(data, model) for data in ("burgers", "navier-stokes") for model in ("fno-2", "bregman-2")]
    assert [(row["data"], row["model"]) for row in rows] == names
    for row in rows:
        model = load_operator(tmp_path / row["trials"][0]["folder"] / "weights.safetensors")
        samples = read_samples(*tmp_path.glob(f"data/{row['data']}-*"))
        assert mean_error(model, samples.test) == pytest.approx(row["error"], rel=1e-3)
    assert (tmp_path / "figures/depth.png").is_file()


def test_a_stopped_training_ends_as_a_straight_one_and_the_search_sees_no_test_data(tmp_path):
    bregman = load_learning_study("bregman", [*BREGMAN, "device=cpu"])
    entry = bregman.entries()[0]
    straight, stopped = (Trial(entry, tmp_path / name, 0, 0.01) for name in ("straight", "stopped"))
    for trial in (straight, stopped):
        for folder in (trial.folder, trial.data_folder):
            folder.mkdir(parents=True)
        bregman.generate(entry.data, trial.data_folder, lambda: False)
    assert bregman.train(stopped, lambda: True) is None
    assert bregman.train(stopped, lambda: False) == bregman.train(straight, lambda: False)

    search, samples = Trial(entry, straight.out, 0, 0.01, search_share=0.5), read_samples(straight.data_folder)
    search.folder.mkdir()
    model = load_operator(straight.folder / "weights.safetensors")
    scores = fit(model, samples._replace(test=None), bregman.burgers.training, search, "cpu", lambda: False)
    assert list(scores) == ["validation_error"]


@pytest.mark.parametrize("name", ["poisson", "poisson-paper"])
def test_the_shipped_poisson_studies_have_the_papers_data_and_sizes(name):
    poisson = load_learning_study(name)
    assert (poisson.data.samples, poisson.data.mesh_size) == ([6000, 2000, 2000], 0.025)
    assert {poisson.weights, *poisson.deeponet.weights} == {8000, 16000, 32000, 64000, 100000, 128000}


@pytest.mark.parametrize("name", ["bregman", "bregman-paper"])
def test_the_shipped_bregman_studies_have_every_row(name):
    models = {entry.model for entry in load_learning_study(name).entries()}
    assert models == {f"{family}-{depth}" for family in ("fno", "residual-fno", "bregman") for depth in (4, 8, 16, 32)}


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("poison", [], "'poison' is neither a file nor one of closures, range, stability, "),
        ("poisson", ["study=heat"], "study: should be 'poisson', 'bregman'"),
        ("poisson", ["training.step=1"], "training.step: unknown key (did you mean training.steps?)"),
        ("poisson", [*POISSON, "data.deviation=100"], "data.deviation: at 100 most sources have no solution"),
        ("bregman", ["navier_stokes.data.points=128"], "points: 128 is more than the 64 solver_modes"),
    ],
)
def test_bad_input_is_refused_by_name(tmp_path, capsys, name, overrides, message):
    study(name, tmp_path, overrides, status=1)
    assert message in capsys.readouterr().err


def test_a_smoother_extension_rings_less():
    mask, exact, extensions = extension_comparison(length=0.2, seed=0)
    zeros, first, second = (relative_errors(action[None], exact[None], mask) for _, action in extensions.values())
    assert zeros > 4 * first > 8 * second


def test_deeponet_reads_and_writes_only_its_domain():
    mask = torch.arange(20).view(4, 5) % 3 > 0
    model, inputs = DeepONet(mask, width=4, depth=3), torch.randn(2, 1, 4, 5)
    outputs = model(inputs.where(mask, torch.nan))
    assert torch.equal(outputs != 0, mask.expand_as(outputs))
    assert torch.allclose(outputs[1:], model(inputs[1:]), atol=1e-6)
