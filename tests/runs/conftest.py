"""Runs the command line on a tiny channel, in this process or under mpirun."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from eddywall.postprocess.statistics import read_statistics
from eddywall.runs.cli import main

TINY_CASE = """
[flow]
re_bulk = 2800
box = [4.0, 2.0]

[grid]
modes = [12, 16, 8]

[solver]
precision = "float64"
device = "cpu"

[closure]
model = "smagorinsky"

[time]
end = 2
average_from = 0.5
"""


@pytest.fixture
def case_file(tmp_path):
    path = tmp_path / "tiny.toml"
    path.write_text(TINY_CASE)
    return path


@pytest.fixture
def eddywall(capsys):
    """`eddywall(*arguments)` runs a command in this process, and returns what a `CompletedProcess` would hold."""

    def call(*arguments, check=True):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        stdout, stderr = capsys.readouterr()
        assert not check or ending.value.code == 0, stderr
        return SimpleNamespace(returncode=ending.value.code, stdout=stdout, stderr=stderr)

    return call


@pytest.fixture
def run(eddywall, mpirun, case_file):
    """`run(out, "key=value", ...)` runs the tiny case."""

    def call(out, *overrides, resume=False, ranks=1, check=True):
        arguments = ["run", case_file, "--out", out, *(f"--set={each}" for each in overrides), *["--resume"] * resume]
        return eddywall(*arguments, check=check) if ranks == 1 else mpirun(ranks, "eddywall", *arguments, check=check)

    return call


@pytest.fixture
def samples(tmp_path, monkeypatch):
    """The working folder becomes a copy of the stored files of format version 1."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "samples" / "1", tmp_path / "samples"))
    return Path.cwd()


@pytest.fixture
def summary():
    return lambda out: json.loads((out / "summary.json").read_text())


@pytest.fixture
def assert_same_statistics():
    """Compares every batch, the final slice and the history of two runs."""

    def compare(first, second, tolerance=1e-10):
        one, other = (read_statistics(out / "statistics.h5") for out in (first, second))
        assert len(one.batches) == len(other.batches) > 0
        pairs = [*zip(one.batches, other.batches, strict=True), (one.slice, other.slice), (one.history, other.history)]
        for record, counterpart in pairs:
            for name, values in asdict(record).items():
                np.testing.assert_allclose(values, getattr(counterpart, name), tolerance, tolerance, err_msg=name)

    return compare
