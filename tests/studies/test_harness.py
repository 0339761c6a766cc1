"""The harness searches, averages, resumes and keeps changed settings apart, shown on a study that costs nothing."""

import importlib
import json
import os
import signal

import pytest

from eddywall.runs.study.learning.command import run_learning_study, select_entries

TOY = """
import os, signal, time
from eddywall.runs.study.learning.study import DataSet, Entry, LearningStudy


class Toy(LearningStudy):
    DESCRIPTION = "A toy."
    level: float = 1.0

    def entries(self):
        data = DataSet("numbers", {"level": self.level})
        return [Entry("steady", data, {}), Entry("wild", data, {}), Entry("rule", data, {}, is_learned=False)]

    def generate(self, data, folder, stopped):
        (folder / "level").write_text(str(self.level))
        return {"samples": 1}

    def train(self, trial, stopped):
        with (trial.out / "calls").open("a") as calls:
            print(trial, file=calls)
        if (trial.entry.model, trial.seed) == ("steady", 1) and (order := trial.out / "signal").exists():
            process, number = map(int, order.read_text().split())
            order.unlink()
            os.kill(process or os.getpid(), number)
            while not stopped():
                time.sleep(0.01)
            return None
        if trial.entry.model == "wild" and (trial.learning_rate > 0.1 or trial.seed == 2):
            raise FloatingPointError("the loss is not finite")
        if trial.search_share:
            return {"validation_error": abs(trial.learning_rate - 1)}
        return {"parameters": 7, "error": float((trial.data_folder / "level").read_text()) + trial.seed}

    def figures(self, results):
        yield from ()
"""


@pytest.fixture
def launch(tmp_path, monkeypatch):
    (tmp_path / "toy_study.py").write_text(TOY)
    monkeypatch.syspath_prepend(tmp_path)

    def call(jobs=1, only=(), **keys):
        search = {"learning_rates": [0.1, 1.0, 10.0]}
        study = importlib.import_module("toy_study").Toy(study="toy", search=search, **keys)
        (tmp_path / "calls").write_text("")
        run_learning_study(study, select_entries(study, only), tmp_path, jobs, say=print)
        rows = json.loads((tmp_path / "results.json").read_text())
        return {row["model"]: row for row in rows}, (tmp_path / "calls").read_text().splitlines()

    return call


def test_rows_are_means_over_seeds_at_the_best_rate(launch, tmp_path):
    rows, _ = launch()
    assert [rows["steady"][key] for key in ("parameters", "error", "error_spread", "learning_rate")] == [7, 2, 1, 1]
    assert [rows["wild"][key] for key in ("status", "error", "learning_rate")] == ["diverged", None, 0.1]
    assert [rows["rule"][key] for key in ("error", "seeds", "learning_rate")] == [1, 1, None]
    assert "| steady | 7 | 2 ± 1 |" in (tmp_path / "results.md").read_text()


def test_changed_settings_are_redone_and_the_old_results_kept(launch):
    first, calls = launch()
    changed, changed_calls = launch(level=5.0)
    assert (changed["steady"]["error"], changed_calls) == (6, calls)
    assert launch() == (first, [])


def test_a_stopped_study_goes_on_where_it_was(launch, tmp_path):
    (tmp_path / "signal").write_text(f"{os.getpid()} {signal.SIGTERM}")
    rows, _ = launch(only=["steady"])
    assert (rows["steady"]["status"], rows["steady"]["seeds"]) == ("unfinished", 1)
    rows, calls = launch(only=["steady"])
    assert (rows["steady"]["error"], calls) == (2, ["numbers, steady, seed 1", "numbers, steady, seed 2"])


@pytest.mark.validation
def test_workers_stop_on_a_signal_and_a_killed_one_is_reported(launch, tmp_path):
    (tmp_path / "signal").write_text(f"{os.getpid()} {signal.SIGTERM}")
    assert launch(jobs=2)[0]["steady"]["status"] == "unfinished"
    (tmp_path / "signal").write_text(f"0 {signal.SIGKILL}")
    with pytest.raises(OSError, match="a worker was killed"):
        launch(jobs=2, level=2.0)
    assert launch(jobs=2)[0]["steady"]["error"] == 2


def test_an_unknown_model_is_refused(launch):
    with pytest.raises(ValueError, match="--only: 'other' is not one of steady, wild, rule, numbers"):
        launch(only=["other"])
