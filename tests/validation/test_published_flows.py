"""Whole shipped cases against published DNS. They take about an hour: `./pixiw run validate`."""

import pytest

from eddywall.closure.catalogue import CLASSICAL
from eddywall.postprocess.assessment import assess, find_reference
from eddywall.postprocess.statistics import read_statistics
from eddywall.runs.driver.job import run_case

pytestmark = pytest.mark.validation


@pytest.fixture
def assessed(tmp_path, reference_data):
    def run(case, reference, model):
        run_case(case, tmp_path / model, [f"closure.model={model}"])
        return assess(read_statistics(tmp_path / model / "statistics.h5"), find_reference(reference))

    return run


def test_dns180_matches_moser_kim_and_mansour(assessed):
    result = assessed("dns180", "mkm180", "none")
    assert result.flow["re_tau"].value == pytest.approx(178.12, rel=0.015)
    assert len(result.peak_rms) == 3
    for name, peak in result.peak_rms.items():
        assert peak.value == pytest.approx(result.reference_peak_rms[name], rel=0.03)


def test_les1000_predicts_jhtdb_better_than_every_classical_model(assessed):
    learned = assessed("les1000", "jhtdb", "pou-mor")
    assert not learned.fitted
    assert abs(learned.scores["skin_friction"].value) < 0.02
    assert learned.scores["mean_velocity"].value < 0.01
    for model in CLASSICAL:
        classical = assessed("les1000", "jhtdb", model)
        for name in ("rms_u", "rms_v", "rms_w"):
            assert learned.scores[name].value <= classical.scores[name].value, (model, name)


def test_a_penalized_dns_has_the_published_friction(assessed):
    assert assessed("penalized180", "mkm180", "none").flow["re_tau"].value == pytest.approx(178.12, rel=0.03)


def test_penalized1000_predicts_jhtdb(assessed):
    result = assessed("penalized1000", "jhtdb", "pou-mor-chorin")
    assert not result.fitted
    assert abs(result.scores["skin_friction"].value) < 0.03
    assert result.scores["mean_velocity"].value < 0.02
