"""The benchmark's FNO."""

import pytest

from eddywall.runs.bench import operator_probes
from eddywall.runs.bench.plan import Probe
from eddywall.runs.bench.runner import measure_probe


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr("eddywall.runs.bench.meters.SECONDS_PER_TIMING", 0)


def test_a_training_step_is_timed(tmp_path, device):
    assert operator_probes.fno(Probe("fno", (16, 16), device=device.type), tmp_path)["seconds"] > 0


def test_the_peer_is_skipped_where_it_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr("eddywall.runs.bench.runner.find_spec", lambda name: None)
    assert measure_probe(Probe("peer_fno", (16, 16)), tmp_path) == {"skipped": "neuraloperator is not installed"}


@pytest.mark.parametrize("grid", [(16, 16), (16, 16, 16)])
def test_the_peer_has_as_many_weights(grid, tmp_path):
    pytest.importorskip("neuralop")
    own, peer = (probe(Probe("fno", grid), tmp_path) for probe in (operator_probes.fno, operator_probes.peer_fno))
    assert own["weights"] == peer["weights"]
