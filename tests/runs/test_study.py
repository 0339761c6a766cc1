"""Planning a study, and a tiny one from the command line to its files."""

import csv
import json
import math
import shutil
from dataclasses import replace

import pytest

from eddywall.closure.catalogue import NAMES, SHIPPED, load_closure
from eddywall.postprocess.report.build import build_report
from eddywall.runs.driver.stopping import StopRequest
from eddywall.runs.study.command import run_study
from eddywall.runs.study.endings import Ending, record_ending, recorded_ending
from eddywall.runs.study.outcomes import result_row, score_trial
from eddywall.runs.study.plan import plan_trials
from eddywall.runs.study.processes import run_trials
from eddywall.runs.study.schema import load_study

LABEL = r"../a|b $\oops$"
TINY_STUDY = f"""
time = {{ end = 1, average_from = 0.2 }}
solver.device = "cpu"

[models]
none = "none"
'{LABEL}' = "weights.safetensors"

[cases.calm]
reference = "mkm180"
box = [4.0, 2.0]
modes = [8, 16, 8]
models = ['{LABEL}']

[cases.wild]
reference = "mkm180"
box = [4.0, 2.0]
modes = [12, 16, 8]
time = {{ end = 3000, dt = 3, average_from = 2000 }}
models = ["none"]
"""


@pytest.fixture(scope="module")
def study_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    shutil.copy(SHIPPED["pou-mor"], folder / "weights.safetensors")
    (folder / "tiny.toml").write_text(TINY_STUDY)
    return folder / "tiny.toml"


@pytest.fixture(autouse=True)
def no_reference_files(monkeypatch, tmp_path):
    monkeypatch.setenv("EDDYWALL_DATA", str(tmp_path))


@pytest.fixture(scope="module")
def out(study_file):
    """The folder of the tiny study, after one launch."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDDYWALL_DATA", str(study_file.parent))
        run_study(plan_trials(load_study(study_file)), study_file.parent / "out", 1, say=print)
    return study_file.parent / "out"


def rows_in(out):
    return json.loads((out / "results.json").read_text())


def calm_trial(study_file, *overrides):
    (trial,) = plan_trials(load_study(study_file, overrides), only=["calm"])
    return trial


def test_rows_hold_the_reports_scores_and_a_blow_up(out):
    calm, wild = rows_in(out)
    score = build_report([out / calm["folder"]]).runs[0].assessment.scores["skin_friction"]
    assert (calm["score_skin_friction"], calm["score_skin_friction_sampling_error"]) == (score.value, score.error)
    assert calm["error"] == abs(score.value)
    assert calm["parameters"] == sum(each.numel() for each in load_closure("pou-mor")[0].parameters())
    assert (calm["model"], calm["status"], calm["dx_plus"]) == (LABEL, "finished", pytest.approx(178.12 / 2))
    assert calm["first_y_plus"] == pytest.approx(178.12 * (1 - math.cos(math.pi / 32)))
    assert (wild["status"], wild["error"], wild["parameters"], wild["in_trained_range"]) == ("diverged", None, 0, None)
    assert calm.keys() == wild.keys()


def test_labels_stay_text_in_every_file(out):
    with (out / "results.csv").open() as file:
        assert [row["model"] for row in csv.DictReader(file)] == [LABEL, "none"]
    markdown = (out / "results.md").read_text()
    assert r"| ../a\|b \$\\oops\$ | 0 |" in markdown
    assert "| Skin friction error, % |" in markdown
    assert (out / rows_in(out)[0]["folder"]).resolve().parents[1] == (out / "runs" / "calm").resolve()
    figures = sorted((path.name[:5], path.suffix) for path in (out / "figures").iterdir())
    assert figures == [("error", ".pdf"), ("error", ".png"), ("gates", ".pdf"), ("gates", ".png")]


def test_a_second_launch_repeats_no_run(eddywall, study_file, out):
    before = rows_in(out)
    assert "0 of 2 runs are left" in eddywall("study", study_file, "--out", out).stdout
    assert rows_in(out) == before


def test_a_stopped_run_keeps_a_checkpoint_and_is_taken_up_again(study_file, out, tmp_path):
    trial = calm_trial(study_file, "time.end=1e5", "output.checkpoint_every=2")
    folder = shutil.copytree(out / trial.folder, tmp_path / trial.folder)

    class StopOnceUnderWay(StopRequest):
        def __bool__(self):
            return not json.loads((folder / "summary.json").read_text())["finished"]

    ((_, ending),) = run_trials([trial], tmp_path, 1, StopOnceUnderWay(None))
    assert ending.status == "unfinished"
    assert "Resuming from" in (folder / "log.txt").read_text()
    assert (folder / "log.txt").read_text().count("with a checkpoint") == 1
    assert recorded_ending(trial, folder) is None


@pytest.mark.parametrize("override", ["time.cfl=0.5", "cases.calm.modes=[8,20,8]", "cases.calm.models=['none']"])
def test_a_run_with_other_settings_is_never_passed_off(study_file, out, override):
    trial, folder = calm_trial(study_file, override), out / calm_trial(study_file).folder
    assert recorded_ending(trial, folder) is None
    assert record_ending(trial, folder, 0, "").status == "failed"


def test_a_blow_up_is_tried_again_with_a_smaller_step(study_file, out):
    (trial,) = plan_trials(load_study(study_file, ["cases.wild.time.dt=0.1"]), only=["wild"])
    assert recorded_ending(trial, out / trial.folder) is None


def test_a_laminar_run_is_recorded(eddywall, study_file, tmp_path):
    trial = calm_trial(study_file)
    too_small_a_box = ["--set=flow.box=[0.02,0.02]", "--set=grid.modes=[4,16,4]", "--set=closure.model=none"]
    settings = ["--set=flow.re_bulk=2793", "--set=time.end=0.6", "--set=time.average_from=0.5"]
    eddywall("run", "dns180", "--out", tmp_path / trial.folder, *too_small_a_box, *settings)
    assert score_trial(trial, Ending("finished"), tmp_path).status == "laminar"


def test_an_interpolated_reference_counts_as_fitted(study_file, out):
    trial = calm_trial(study_file)
    unseen = replace(trial.reference, re_tau=50, bulk_velocity=trial.reference.re_bulk / 50)
    for is_interpolated in (False, True):
        changed = replace(trial, reference=unseen, is_interpolated=is_interpolated)
        row = result_row(score_trial(changed, Ending("finished"), out))
        assert row["fitted"] is row["reference_interpolated"] is is_interpolated


@pytest.mark.parametrize(
    ("trained_range", "expected"),
    [({"dx_plus": [50, 300]}, True), ({"dx_plus": [150, 300]}, False), ({"dt_plus": [50, 60]}, False), ({}, None)],
)
def test_rows_say_whether_the_case_is_in_the_trained_range(study_file, out, trained_range, expected):
    trial = calm_trial(study_file)
    model = replace(trial.model, training=replace(trial.model.training, trained_range=trained_range))
    assert result_row(score_trial(replace(trial, model=model), Ending("finished"), out))["in_trained_range"] is expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only=nothing"], "--only: 'nothing' is not one of none"),
        (["--only=calm", "--only=none"], "nothing to run"),
        (["--skip=calm", "--skip=wild"], "nothing to run"),
        (["--set=models.none=absent.safetensors"], "models.none: 'absent.safetensors' is neither a file"),
        (["--set=cases.calm.reference=absent"], "cases.calm: the reference 'absent'"),
        (["--set=cases.calm.re_bulk=5000"], "cases.calm.re_bulk: 5000 is too far"),
        (["--set=cases.calm.re_tau=1500"], "either a reference or the re_tau"),
        (["--set=cases.calm.models=['wale']"], "cases.calm.models: 'wale' is not one of"),
        (["--set=seeds=[1,1]"], "seeds: should all differ"),
    ],
)
def test_bad_input_is_refused_before_any_run(eddywall, study_file, tmp_path, arguments, message):
    result = eddywall("study", study_file, "--out", tmp_path / "out", *arguments, check=False)
    assert result.returncode == 1
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_shipped_studies_resolve_the_wall_and_average_long_enough(reference_data):
    closures, drawn, stability = (plan_trials(load_study(name)) for name in ("closures", "range", "stability"))
    assert {trial.model.closure for trial in closures} <= set(NAMES)
    assert [trial.case.time.end for trial in stability] == [1000] * 20
    assert {trial.reference.re_tau for trial in closures if trial.is_interpolated} == {1500, 2000}
    assert max(closures, key=lambda trial: trial.work).case_name == "re5200"
    for trial in closures + drawn + stability:
        assert trial.resolution["first_y_plus"] < 1
        assert 80 <= trial.case.average_from <= trial.case.time.end - 200
