"""`eddywall train` on a made-up reference, and on data from a run whose closure is known."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from eddywall.closure.catalogue import load_closure
from eddywall.closure.pou_mor.stress import Architecture, PouMorStress
from eddywall.closure.training.checkpoint import newest_sound_checkpoint
from eddywall.closure.training.data_set import open_data_set
from eddywall.closure.training.trainer import Trainer
from eddywall.closure.weights import Provenance, load_weights, save_weights
from eddywall.runs.driver.folder import locked_file
from eddywall.runs.driver.job import run_case
from eddywall.runs.filter_snapshots import filter_snapshots
from eddywall.runs.recipe import RECIPES, load_recipe
from eddywall.runs.schema import load_case
from eddywall.runs.settings import shipped_names
from eddywall.runs.training.provenance import PARENT

RECIPE = """
reference = "made-up.means"
flows = [{ modes = [8, 12, 8], box = [3.0, 1.5] }]

[model]
start_from = "start.safetensors"

[training]
iterations = 7
window = 2
spin_up = 8
check_every = 3
check_steps = 4
device = "cpu"
"""
CASE = """
flow = { re_bulk = 2800, box = [3.0, 1.5] }
grid.modes = [8, 12, 8]
solver.device = "cpu"
closure.model = "truth.safetensors"
time = { end = 3, average_from = 1, cfl = 1.0 }
output.snapshot_every = 0.1
"""
STILL = "training.learning_rate=1e-12"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A recipe, its reference and starting weights, and the data of a run with more eddy viscosity than those."""
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "recipe.toml").write_text(RECIPE)
    (folder / "case.toml").write_text(CASE)
    distance = 1 - np.cos(np.linspace(0, np.pi / 2, 65))
    s = 180 * distance * (1 - distance / 2)
    mean_u = np.log1p(0.41 * s) / 0.41 + 7.8 * (1 - np.exp(-s / 11) - s / 11 * np.exp(-s / 3))
    np.savetxt(folder / "made-up.means", np.column_stack([distance, 180 * distance, mean_u]), header="y y+ Umean")

    torch.manual_seed(0)
    closure = PouMorStress(Architecture(2, 4, 4, 2))
    save_weights(folder / "start.safetensors", closure, Provenance(recipe={"reference": str(folder / "older.means")}))
    closure.local_viscosity.data += 1.5
    save_weights(folder / "truth.safetensors", closure, Provenance())
    run_case(folder / "case.toml", folder / "run")
    for name, gap in (("set.h5", 0.2), ("other.h5", 0.3)):
        filter_snapshots(folder / "run", (8, 12, 8), folder / name, validation=0.3, gap=gap, say=print)
    return folder


@pytest.fixture
def train(eddywall, inputs):
    def call(out, *overrides, resume=False, check=True):
        options = [*(f"--set={each}" for each in overrides), *["--resume"] * resume]
        return eddywall("train", inputs / "recipe.toml", "--out", out, *options, check=check)

    return call


def following(path, frames=2):
    return f'trajectories=[{{ data = "{path}", frames = {frames}, batch = 2 }}]'


def log(out, kind):
    records = map(json.loads, Path(f"{out}.log.jsonl").read_text().splitlines())
    return [record for record in records if record["kind"] == kind]


def test_training_lowers_the_loss_and_a_run_accepts_its_weights(train, run, summary, tmp_path):
    trained, still = tmp_path / "new" / "trained", tmp_path / "still"
    sizes = {"iterations": 20, "window": 4, "spin_up": 80, "check_every": 15, "check_steps": 80}
    settings = [f"training.{key}={value}" for key, value in sizes.items()]
    train(trained, *settings, "training.learning_rate=0.1")
    train(still, *settings, STILL)
    assert [record["iteration"] for record in log(trained, "training")] == list(range(1, 21))
    checks = log(trained, "free run")
    assert checks[-1]["loss"] < 0.7 * min(record["loss"] for record in log(still, "free run"))

    provenance = load_weights(trained)[1]
    assert provenance.references == {"made-up": pytest.approx(180)}
    assert provenance.recipe["chosen_iteration"] == min(checks, key=lambda record: record["loss"])["iteration"]
    assert provenance.trained_range["dx_plus"] == pytest.approx([67.5, 67.5])
    run(tmp_path / "run", f"closure.model={trained}", "time.end=0.6")
    assert summary(tmp_path / "run")["closure_sha256"] == provenance.sha256


def test_weights_record_the_mean_time_step_of_their_free_run(train, tmp_path, monkeypatch):
    free_run, dts = Trainer.free_run, []

    def watched(trainer, steps, between_windows):
        rollout, reference = trainer.batches[0].rollout, trainer.flows[0].reference

        def note():
            dts.append(rollout.dt[0].item() * reference.re_tau / reference.bulk_velocity)

        record = free_run(trainer, steps, note)
        note()
        return record

    monkeypatch.setattr(Trainer, "free_run", watched)
    train(tmp_path / "weights", "training.iterations=1", "training.window=4", "training.check_steps=40")
    mean = sum(dts[1:]) / 10
    assert dts[-1] != pytest.approx(mean, rel=1e-3)
    assert pytest.approx(mean) in load_weights(tmp_path / "weights")[1].trained_range["dt_plus"]


@pytest.mark.parametrize("scheme", ["euler", "runge-kutta"])
def test_training_through_the_penalized_solver(train, run, summary, inputs, tmp_path, scheme):
    out = tmp_path / "weights"
    train(out, "solver.backend=penalized", f"solver.scheme={scheme}", "solver.substeps=2", "training.iterations=3")
    assert all(record["gradient_norm"] > 0 and not record["blow_ups"] for record in log(out, "training"))
    assert load_weights(out)[1].trained_range["first_y_plus"] == pytest.approx([180 / 8, 180 / 8])
    for backend in ("penalized", "torch"):
        run(tmp_path / backend, f"closure.model={out}", f"solver.backend={backend}", "time.end=0.6")
        is_warned = any("trained in the penalized scheme" in line for line in summary(tmp_path / backend)["warnings"])
        assert is_warned == (backend == "torch")


def test_a_posterior_resumes_exactly_and_two_processes_train_the_same_one(train, torchrun, inputs, tmp_path):
    flows = "flows=[{ modes = [8, 12, 8], box = [3.0, 1.5] }, { modes = [6, 12, 8], box = [3.0, 1.5] }]"
    keys = (flows, following(inputs / "set.h5"), "training.prior_sigma=0.1", "training.iterations=4")
    train(tmp_path / "alone", *keys)
    assert log(tmp_path / "alone", "training")[-1]["kl"] < log(tmp_path / "alone", "training")[0]["kl"]

    train(tmp_path / "shared", *keys)
    (tmp_path / "shared.checkpoint").unlink()  # the one before is of the third iteration
    command = ["eddywall", "train", inputs / "recipe.toml", "--out", tmp_path / "shared", "--resume"]
    torchrun("--no-python", *command, *(f"--set={each}" for each in keys))
    assert Path(f"{tmp_path}/shared.log.jsonl").read_text() == Path(f"{tmp_path}/alone.log.jsonl").read_text()
    alone, shared = (load_file(tmp_path / f"{name}.checkpoint") for name in ("alone", "shared"))
    torch.testing.assert_close(shared, alone, rtol=0, atol=0)
    assert load_weights(tmp_path / "alone", draw=1)


def change_saved_recipe(out, *, without=None, **changes):
    checkpoint = Path(f"{out}.checkpoint")
    notes = newest_sound_checkpoint(checkpoint, print).notes
    if without:
        del notes["recipe"][without]
    notes["recipe"] |= changes
    with safe_open(checkpoint, framework="pt") as file:
        header = file.metadata() | {"notes": json.dumps(notes)}
    save_file({name: each.clone() for name, each in load_file(checkpoint).items()}, checkpoint, header)


def test_a_training_resumes_only_with_the_weights_that_it_began_from(train, inputs, tmp_path):
    out, start = tmp_path / "weights", shutil.copy(inputs / "truth.safetensors", tmp_path / "start.safetensors")
    train(out, "training.iterations=1")
    message = train(out, "training.iterations=1", f"model.start_from={start}", resume=True, check=False).stderr
    assert "the weights in model.start_from: differs" in message


def test_a_training_of_version_0_1_began_from_that_version_s_weights(train, tmp_path):
    out, keys = tmp_path / "weights", ("training.iterations=1", "model.start_from=pou-mor-0.1")
    train(out, *keys)
    change_saved_recipe(out, without=PARENT, **{"model.start_from": "pou-mor"})
    assert "model.start_from: differs" in train(out, *keys, "model.start_from=pou-mor", resume=True, check=False).stderr
    train(out, *keys, resume=True)


def test_a_training_resumes_when_its_starting_weights_have_a_new_name(train, tmp_path):
    out, keys = tmp_path / "weights", ("training.iterations=1", "model.start_from=pou-mor-stage3")
    train(out, *keys)
    change_saved_recipe(out, **{"model.start_from": "pou-mor"})
    train(out, *keys, resume=True)
    assert f"{PARENT}: differs" in train(out, *keys, "model.start_from=pou-mor-0.1", resume=True, check=False).stderr


def test_a_critical_layer_that_is_added_trains_alone_and_keeps_the_range(train, tmp_path):
    out, keys = tmp_path / "weights", ("training.iterations=3", "model.critical_layer=true")
    train(out, *keys, "model.start_from=pou-mor-stage3")
    (parent, inherited), (closure, provenance) = load_closure("pou-mor-stage3"), load_weights(out)
    weights = closure.state_dict()
    assert all(weights[name].equal(each) for name, each in parent.state_dict().items())
    assert closure.critical_layer.amplitude[-1].bias.any()
    assert provenance.trained_range["dx_plus"] == inherited.trained_range["dx_plus"]
    assert provenance.trained_range["first_y_plus"][1] > inherited.trained_range["first_y_plus"][1]
    assert "has none" in train(tmp_path / "again", *keys, f"model.start_from={out}", check=False).stderr


def test_checkpoint_that_is_older_than_a_key_resumes_with_its_default(train, inputs, tmp_path):
    out = tmp_path / "weights"
    train(out, "training.iterations=1")
    change_saved_recipe(out, without="training.memory")
    train(out, "training.iterations=1", resume=True)
    for change in ("training.memory=0.5", following(inputs / "set.h5")):
        assert "differs from the recipe" in train(out, "training.iterations=1", change, resume=True, check=False).stderr


def test_trajectories_alone_lower_the_validation_error(train, inputs, tmp_path):
    settings = ("flows=[]", following(inputs / "set.h5"), "training.check_every=100")
    train(tmp_path / "start", *settings, "training.iterations=1", STILL)
    train(tmp_path / "truth", *settings, "training.iterations=1", STILL, f"model.start_from={inputs}/truth.safetensors")
    result = train(tmp_path / "trained", *settings, "training.iterations=16", "training.learning_rate=0.05")
    start, truth, trained = (log(tmp_path / name, "free run")[0] for name in ("start", "truth", "trained"))
    assert truth["loss"] < 0.1 * start["loss"]
    assert trained["loss"] < 0.5 * start["loss"]
    assert start["trajectory"] < start["no_closure"] < start["persistence"]
    assert "persistence" in result.stdout


def test_weights_record_their_data_and_no_folder(train, inputs, tmp_path):
    train(tmp_path / "weights", following(inputs / "set.h5"), "training.iterations=1")
    provenance = load_weights(tmp_path / "weights")[1]
    with open_data_set(inputs / "set.h5") as data:
        expected = {"data": "set.h5", "sha256": data.sha256, "re_tau": data.description.re_tau}
    assert expected.items() <= provenance.recipe["trajectories"][0].items()
    assert sorted(provenance.references.values()) == pytest.approx(sorted([180, expected["re_tau"]]))
    assert provenance.recipe["reference"] == "made-up.means"
    for path in (tmp_path / "weights", inputs / "set.h5"):
        assert str(inputs).encode() not in path.read_bytes()


def test_training_moves_to_another_folder(train, eddywall, inputs, tmp_path):
    train(tmp_path / "weights", "training.iterations=1")
    moved = shutil.copytree(inputs, tmp_path / "moved") / "recipe.toml"
    result = eddywall("train", moved, "--out", tmp_path / "weights", "--set=training.iterations=1", "--resume")
    assert "holds the best weights" in result.stdout


@pytest.mark.parametrize("has_trajectories", [False, True])
def test_resumed_training_equals_a_straight_one_bit_for_bit(train, inputs, tmp_path, monkeypatch, has_trajectories):
    settings, straight, broken = [following(inputs / "set.h5")] * has_trajectories, tmp_path / "a", tmp_path / "b"
    train(straight, *settings)
    iterate = Trainer.iterate
    for failing in (1, 4, 6):  # before any update, and after each checkpoint

        def interrupted(trainer, failing=failing):
            if trainer.iteration == failing:
                raise KeyboardInterrupt
            return iterate(trainer)

        with monkeypatch.context() as patch:
            patch.setattr(Trainer, "iterate", interrupted)
            assert train(broken, *settings, resume=failing > 1, check=False).returncode != 0
    moved = [following(shutil.copy(inputs / "set.h5", tmp_path))] * has_trajectories
    train(broken, *moved, resume=True)
    for suffix in ("", ".checkpoint"):
        torch.testing.assert_close(load_file(f"{broken}{suffix}"), load_file(f"{straight}{suffix}"), rtol=0, atol=0)
    assert Path(f"{broken}.log.jsonl").read_text() == Path(f"{straight}.log.jsonl").read_text()
    assert load_weights(broken)[1].trained_range == load_weights(straight)[1].trained_range


def test_training_outlives_a_signal_a_damaged_checkpoint_and_a_full_disk(train, tmp_path, monkeypatch):
    straight, broken, checkpoint = tmp_path / "a", tmp_path / "b", tmp_path / "b.checkpoint"
    train(straight)
    iterate = Trainer.iterate

    def signalled(trainer):
        if trainer.iteration == 3:
            signal.raise_signal(signal.SIGTERM)
        return iterate(trainer)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "iterate", signalled)
        assert "Stopped" in train(broken, resume=True).stdout
    assert newest_sound_checkpoint(checkpoint, print).counts[0] == 4

    checkpoint.write_bytes(checkpoint.read_bytes()[:-4] + b"1234")
    (tmp_path / ".b.checkpoint.partial").symlink_to("/dev/full")
    failure = train(broken, resume=True, check=False)
    assert f"The checkpoint {checkpoint} is damaged" in failure.stdout
    assert (failure.returncode, "No space left" in failure.stderr) == (1, True)

    train(broken, resume=True)
    torch.testing.assert_close(load_file(broken), load_file(straight), rtol=0, atol=0)


def test_time_limit_ends_a_spin_up(train, tmp_path):
    assert "Stopped" in train(tmp_path / "weights", "training.wall_clock_limit=1e-9").stdout
    assert not (tmp_path / "weights").exists()


def test_an_output_belongs_to_one_training(train, inputs, tmp_path):
    out, settings = tmp_path / "weights", ("training.iterations=1", following(inputs / "set.h5"))
    assert "no training to resume" in train(inputs / "start.safetensors", resume=True, check=False).stderr
    assert "is a folder" in train(tmp_path, check=False).stderr
    with locked_file(out, print):
        assert f"another run is using {out}" in train(out, check=False).stderr
    train(out, *settings)
    assert f"{out} exists" in train(out, *settings, check=False).stderr
    for change, key in (
        ("training.window=3", "training.window"),
        (following(inputs / "other.h5"), "trajectories[0].data"),
        ("trajectories=[]", "trajectories[0].data"),
    ):
        message = train(out, *settings, change, resume=True, check=False).stderr
        assert key in message
        assert "differs from the recipe" in message


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("reference=nowhere.means", "'nowhere.means' is neither a path"),
        ("training.windows=3", "did you mean training.window?"),
        ("training.iterations=0", "training.iterations: should be greater"),
        ("model.experts=3", "model.experts: the architecture is that of model.start_from"),
        ("flows=[]", "give flows, trajectories or both"),
        ("trajectories=[{ frames = 2 }]", "trajectories[0].data: missing"),
        (following("nowhere.h5"), "trajectories[0]: the data set nowhere.h5 is not a file"),
        (following("case.toml"), "trajectories[0]: case.toml is not a whole data set"),
        (following("set.h5", frames=6), "needs 7 frames in the validation part of set.h5, which has 6"),
    ],
)
def test_bad_recipe_is_refused_before_anything_is_written(train, inputs, tmp_path, monkeypatch, override, message):
    monkeypatch.chdir(inputs)
    result = train(tmp_path / "weights", override, check=False)
    assert result.returncode == 1
    assert message in result.stderr
    assert not list(tmp_path.glob("weights*"))


def test_several_ranks_are_refused(mpirun, inputs, tmp_path):
    result = mpirun(2, "eddywall", "train", inputs / "recipe.toml", "--out", tmp_path / "weights", check=False)
    assert result.returncode != 0
    assert result.stderr.count("runs as one process, not on 2 ranks") == 1
    assert not list(tmp_path.iterdir())


def test_data_paths_start_from_a_users_recipe(tmp_path):
    shutil.copy(RECIPES / "with-trajectories.toml", tmp_path)
    shipped, copied = (load_recipe(each) for each in ("with-trajectories", tmp_path / "with-trajectories.toml"))
    assert Path(copied.trajectories[0].data) == tmp_path / shipped.trajectories[0].data


def test_shipped_recipe_says_how_to_make_its_data():
    assert "with-trajectories" in shipped_names(RECIPES)
    lines = (RECIPES / "with-trajectories.toml").read_text().splitlines()
    commands = {words[-1]: words for words in map(str.split, lines) if words[1:4] == ["eddywall", "data", "filter"]}
    for entry in load_recipe("with-trajectories").trajectories:
        run, _, nx, ny, nz = commands[entry.data][4:9]
        case = load_case(Path(run).name)
        assert np.all(np.array([int(nx), int(nz), int(ny)]) <= [*case.output.snapshot_modes, case.grid.modes[1]])
