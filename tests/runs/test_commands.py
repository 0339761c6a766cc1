"""The commands around `run`."""

import json
import subprocess
import sys

import numpy as np
import pytest

from eddywall.closure.catalogue import load_closure
from eddywall.closure.weights import Provenance, save_weights
from eddywall.postprocess.statistics import FittedReference, read_statistics
from eddywall.runs.bench import plan
from eddywall.runs.bench.worker import PROBES


def test_run_then_report(run, eddywall, reference_data, tmp_path):
    out = tmp_path / "[red]a&b"
    assert str(out) in run(out, "flow.re_bulk=20000", "closure.model=pou-mor", "solver.precision=float32").stdout
    assert "[red]a&b" in eddywall("report", out).stdout
    assert "[red]a&amp;b" in (out / "report.html").read_text()
    (record,) = json.loads(eddywall("report", out, "--json", "--out", tmp_path / "elsewhere").stdout)["runs"]
    assert "jhtdb" in json.dumps(record)
    assert (tmp_path / "elsewhere" / "report.html").is_file()


def test_learned_closure_leaves_its_provenance_and_gates(run, tmp_path):
    weights = tmp_path / "mine.safetensors"
    training = Provenance(references={"mkm590": 587.0}, trained_range={"re_tau": [500, 600]})
    save_weights(weights, load_closure("pou-mor")[0], training)
    said = run(tmp_path, f"closure.model={weights}").stdout
    statistics = read_statistics(tmp_path / "statistics.h5")
    (warning,) = statistics.provenance.warnings
    assert warning.startswith("Re_tau")
    assert said.count(warning) == 1
    assert statistics.provenance.fitted_references == [FittedReference("mkm590", 587.0)]
    assert statistics.provenance.closure_sha256 == load_closure(str(weights))[1].sha256
    np.testing.assert_allclose(statistics.gates.weights.sum(0), 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("report nowhere", "no such folder"),
        ("cases les100", "neither a file nor one of"),
        ("train nothing --out weights", "neither a file nor one of"),
        ("bench --only steps", "--only: 'steps' is not one of step"),
        ("bench --baseline nowhere.py", "--baseline: nowhere.py is not a file"),
    ],
)
def test_bad_argument_gives_one_line(eddywall, arguments, cause):
    result = eddywall(*arguments.split(), check=False)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert cause in result.stderr


def test_data_list_says_what_is_at_hand(eddywall, tmp_path, monkeypatch):
    monkeypatch.setenv("EDDYWALL_DATA", str(tmp_path))
    (tmp_path / "jhtdb").mkdir()
    (tmp_path / "jhtdb" / "profiles.txt").touch()
    assert [line.split()[0] for line in eddywall("data", "list").stdout.splitlines() if " present " in line] == [
        "jhtdb"
    ]


def test_help_loads_no_numerical_library():
    script = "import sys, eddywall.runs.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "torch", "mpi4py", "pydantic"} & set(loaded)


def test_bench_compares_a_step_with_the_baseline(eddywall, tmp_path, monkeypatch):
    pytest.importorskip("dedalus")
    baseline = tmp_path / "baseline.py"
    baseline.write_text("""print('{"seconds_per_step": 2.0}')""")
    row = plan.Row("tiny", plan.Probe("step", (8, 8, 8)), plan.Probe("baseline"), "baseline")
    monkeypatch.setitem(plan.GROUPS, "step", lambda: [row])
    (record,) = json.loads(eddywall("bench", "--only", "step", "--baseline", baseline, "--json").stdout)["rows"]
    assert record["relative_cost"] == record["seconds"] / 2
    assert record.keys() >= {"nanoseconds_per_mode", "bytes_per_mode", "fft_share"}


def test_bench_keeps_the_fastest_round(eddywall, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = """import json, os
done = len(os.listdir()) - 1
open(str(done), "w").close()
print(json.dumps({"seconds_per_step": [3, 1, 2][done]}))"""
    (tmp_path / "baseline.py").write_text(script)
    monkeypatch.setitem(plan.GROUPS, "step", lambda: [plan.Row("plain", plan.Probe("baseline"))] * 2)
    results = eddywall("bench", "--only", "step", "--baseline", "baseline.py", "--rounds", "3", "--json")
    assert [row["seconds"] for row in json.loads(results.stdout)["rows"]] == [1, 1]


def test_bench_names_what_failed_and_what_it_skipped(eddywall, tmp_path, monkeypatch):
    baseline = tmp_path / "baseline.py"
    baseline.write_text("raise SystemExit('no [b]plans')")
    monkeypatch.setitem(plan.GROUPS, "step", lambda: [plan.Row("plain", plan.Probe("baseline"))])
    failure = eddywall("bench", "--only", "step", "--baseline", baseline, check=False)
    assert (failure.returncode, "no [b]plans" in failure.stdout) == (1, True)
    monkeypatch.chdir(tmp_path)
    assert "no --baseline script" in eddywall("bench", "--only", "step").stdout


@pytest.mark.parametrize("kind", ["new_dt", "run", "statistics", "checkpoint", "recorded_step", "backward", "rollout"])
def test_probe_measures_a_time(tmp_path, monkeypatch, kind):
    monkeypatch.setattr("eddywall.runs.bench.meters.SECONDS_PER_TIMING", 0)
    assert PROBES[kind](plan.Probe(kind, (8, 12, 8), "pou-mor", length=3), tmp_path)["seconds"] > 0
