"""`eddywall train` and the Python interface on a user's arrays."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from eddywall.closure.operators.api import Symmetries, load_operator, predict
from eddywall.closure.operators.supervised import relative_errors
from eddywall.runs.settings import dotted_keys
from eddywall.runs.training.command import train
from eddywall.runs.training.operator_recipe import OperatorRecipe

ROOT = Path(__file__).parents[2]
MANUAL = ROOT / "docs/operators.md"
RECIPE = """
role = "operator"
data = { train = "pairs.npz" }
model = { modes = [4, 4], width = 4, depth = 1, projection_width = 0 }
training = { steps = 6, batch_size = 4, validate_every = 2 }
"""
INPUTS = np.random.default_rng(0).normal(size=(20, 6, 5))
OUTPUTS = 3 + np.roll(INPUTS, 1, axis=1)
MASK = np.arange(6)[:, None] + np.arange(5) < 7


@pytest.fixture
def trained(tmp_path, monkeypatch):
    """`trained("key=value", ..., name=array)` trains from another folder than the recipe's, and loads the result."""
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/recipe.toml").write_text(RECIPE)

    def call(*overrides, out="weights", resume=False, **arrays):
        np.savez("data/pairs.npz", **{"inputs": INPUTS, "outputs": OUTPUTS} | arrays)
        train("data/recipe.toml", out, overrides, resume=resume)
        return load_operator(out) if Path(out).exists() else None

    return call


def log(out="weights"):
    return [json.loads(line) for line in Path(f"{out}.log.jsonl").read_text().splitlines()]


def error(operator, inputs, outputs, mask=None):
    return relative_errors(torch.tensor(predict(operator, inputs)), torch.tensor(outputs), mask).mean().item()


def with_value(array, place, value):
    changed = array.copy()
    changed[place] = value
    return changed


def test_every_kind_of_file_gives_the_same_weights(trained):
    with h5py.File("data/pairs.h5", "w") as file:
        file["fields/u"], file["outputs"] = INPUTS.astype(">f8")[:, None], OUTPUTS
    torch.save({"inputs": torch.tensor(INPUTS), "outputs": torch.tensor(OUTPUTS)}, "data/pairs.pt")
    expected = predict(trained(), INPUTS)
    assert (predict(trained("data.train=pairs.h5", "data.inputs=fields/u", out="h5"), INPUTS) == expected).all()
    assert (predict(trained("data.train=pairs.pt", out="pt"), INPUTS) == expected).all()


def test_the_saved_operator_has_the_logged_errors_and_never_reads_outside_the_mask(trained):
    inputs, outputs = np.where(MASK, INPUTS, np.nan), np.where(MASK, OUTPUTS, np.inf)
    np.savez("data/test.npz", inputs=2 * inputs, outputs=outputs)
    operator = trained("data.mask=m", "data.test=['test.npz']", inputs=inputs, outputs=outputs, m=MASK.astype(int))
    _, *steps, test = log()
    best = min(record["validation"] for record in steps)
    assert error(operator, inputs[-2:], outputs[-2:], torch.tensor(MASK)) == pytest.approx(best, rel=1e-4)
    assert error(operator, 2 * inputs, outputs, torch.tensor(MASK)) == pytest.approx(test["error"], rel=1e-4)
    assert not predict(operator, inputs)[:, ~MASK].any()


def test_validation_samples_do_not_shape_the_weights(trained):
    first = trained("training.steps=2")
    second = trained("training.steps=2", out="other", inputs=with_value(INPUTS, slice(-2, None), 9.0))
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)


def test_a_stopped_training_resumes_exactly_and_only_on_the_same_data(trained):
    straight = trained(out="straight")
    assert trained("training.wall_clock_limit=1e-9") is None
    with pytest.raises(ValueError, match="pass --resume"):
        trained()
    with pytest.raises(ValueError, match=r"model\.width, data\.train: differs"):
        trained("model.width=5", resume=True, inputs=2 * INPUTS)
    torch.testing.assert_close(trained(resume=True).state_dict(), straight.state_dict(), atol=0, rtol=0)
    assert log() == log("straight")


@pytest.mark.parametrize(
    ("overrides", "arrays", "message"),
    [
        ([], {"outputs": OUTPUTS[1:]}, "data.outputs ('outputs' in pairs.npz): has 19 samples"),
        ([], {"outputs": OUTPUTS[:, 1:]}, "is on the grid [5, 5], but data.inputs"),
        ([], {"inputs": INPUTS[:, 0]}, "data.inputs ('inputs' in pairs.npz): has shape [20, 5]"),
        ([], {"inputs": with_value(INPUTS, (3, 2, 1), np.nan)}, "the value at [3, 2, 1] is nan"),
        ([], {"outputs": with_value(OUTPUTS, (0, 0, 4), 1e300)}, "the value at [0, 0, 4] is 1e+300"),
        ([], {"outputs": with_value(OUTPUTS, 7, 0)}, "sample 7 has the norm 0"),
        ([], {"inputs": 1j * INPUTS}, "holds complex128"),
        ([], {"inputs": INPUTS.astype(str)}, "not real numbers"),
        ([], {"inputs": INPUTS.astype(object)}, "data.inputs: cannot read 'inputs'"),
        ([], {"inputs": INPUTS[:1], "outputs": OUTPUTS[:1]}, "validation_share: 0.1 of 1 samples"),
        (["data.inputs=u"], {}, "pairs.npz has no array 'u'; it has"),
        (["data.train=recipe.toml"], {}, "not a whole HDF5 or npz file"),
        (["data.test=['none.h5']"], {}, "none.h5 is not a file"),
        (["data.test=['pairs.npz']"], {}, "data.test: pairs.npz holds the training data"),
        (["data.mask=m"], {"m": MASK.T}, "does not end in the mask's [5, 6]"),
        (["data.mask=m"], {"m": 0.5 * MASK}, "data.mask ('m' in pairs.npz): should be 1 in the domain"),
        (["data.mask=m", "symmetries.mirror=[0]"], {"m": MASK}, "symmetries: the mask does not have them"),
        (["symmetries.swap=[0, 1]"], {}, "symmetries.swap: those axes"),
        (["model.modes=[8, 4]"], {}, "modes: [8, 4] are more than the grid [6, 5]"),
        (["model.in_channels=2"], {}, "in_channels: is 2, but the data have 1"),
        (["model.widht=2"], {}, "model.widht: unknown key (did you mean model.width?)"),
    ],
)
def test_bad_input_is_refused_by_name(trained, overrides, arrays, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        trained(*overrides, **arrays)
    assert not list(Path().glob("weights*"))


def test_symmetries_make_every_image_of_a_square():
    square = np.arange(9).reshape(3, 3)
    images = {tuple(np.rot90(each, turns).flat) for each in (square, square.T) for turns in range(4)}
    assert set(map(tuple, Symmetries(mirror=(0, 1), swap=(0, 1)).orders((3, 3)).tolist())) == images
    assert Symmetries(mirror=(0,), grid="periodic").orders((4,)).tolist() == [[0, 1, 2, 3], [0, 3, 2, 1]]


def test_an_averaged_operator_has_its_symmetries_exactly(trained):
    cube = np.random.default_rng(0).normal(size=(8, 4, 4, 4))
    ball = np.linalg.norm(np.indices((4, 4, 4)) - 1.5, axis=0) < 2
    settings = ["symmetries={ mirror = [0, 1, 2], swap = [0, 1, 2], average = true }", "model.modes=[3, 3, 3]"]
    operator = trained(*settings, "data.mask=m", inputs=cube, outputs=cube**2, m=ball)

    def turned(fields):
        return fields.transpose(0, 2, 3, 1)[:, ::-1]

    np.testing.assert_allclose(predict(operator, turned(cube)), turned(predict(operator, cube)), atol=1e-5)


def test_an_approximate_mirror_does_not_hide_what_breaks_it(trained):
    """The outputs are shifted one way, which the mirrored samples contradict unless they are told apart."""
    inputs = np.random.default_rng(0).normal(size=(40, 6))
    outputs = np.roll(inputs, 1, axis=1)
    settings = ["model={ modes = [6], width = 8, depth = 2 }", "training={ steps = 400, learning_rate = 0.02 }"]
    errors = {}
    for name, keys in {
        "exact": "",
        "told": ", approximate = true",
        "both": ", approximate = true, average = true",
    }.items():
        symmetries = f"symmetries={{ mirror = [0]{keys} }}"
        errors[name] = error(trained(*settings, symmetries, out=name, inputs=inputs, outputs=outputs), inputs, outputs)
    assert max(errors["told"], errors["both"]) < 0.6 * errors["exact"]


def test_the_manual_s_example_trains_saves_loads_and_predicts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example, names = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[0], {}
    assert len([line for line in example.splitlines() if line]) <= 10
    exec(example, names)
    assert np.linalg.norm(names["predicted"] - names["v"][-20:]) < 0.05 * np.linalg.norm(names["v"][-20:])


def test_every_key_is_documented():
    manual = MANUAL.read_text()
    assert [key for key in dotted_keys(OperatorRecipe) if not re.search(rf"[`.\[]{key.split('.')[-1]}\b", manual)] == []


@pytest.mark.validation
@pytest.mark.parametrize("parallel", ["ddp", "fsdp"])
def test_the_command_under_torchrun_gives_the_weights_of_one_process(trained, torchrun, parallel):
    alone = trained("training.device=cpu")
    settings = [f"--set=training.parallel={parallel}", "--set=training.device=cpu"]
    output = torchrun("--no-python", "eddywall", "train", "data/recipe.toml", "--out", "two", *settings)
    assert output.count("holds the weights") == 1
    torch.testing.assert_close(load_operator("two").state_dict(), alone.state_dict())
