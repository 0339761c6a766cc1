from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad

from eddywall.postprocess.assessment import assess
from eddywall.postprocess.scores import SCORE_NAMES
from eddywall.postprocess.statistics import FittedReference, StatisticsError
from eddywall.postprocess.wall_units import WallUnits


def scaled(statistics, **factors):
    """Multiply fields of every batch."""
    batches = [
        replace(batch, **{name: factor * getattr(batch, name) for name, factor in factors.items()})
        for batch in statistics.batches
    ]
    return replace(statistics, batches=batches)


def with_stress_history(statistics, factors):
    batch = statistics.batches[0]
    return replace(statistics, batches=[replace(batch, wall_shear_stress=f * batch.wall_shear_stress) for f in factors])


@pytest.mark.parametrize("bulk_velocity", [1, 18.0])
def test_a_perfect_les_scores_zero_in_any_units(model, bulk_velocity):
    assessment = assess(model.run(bulk_velocity=bulk_velocity), model.reference())
    assert tuple(assessment.scores) == SCORE_NAMES
    assert max(abs(score.value) for score in assessment.scores.values()) < 1e-4
    assert assessment.flow["re_tau"].value == pytest.approx(model.re_tau)
    assert assessment.averaging_time == pytest.approx(200)
    assert assessment.notes == []


def test_known_errors_are_measured(model):
    run = scaled(model.run(), wall_shear_stress=0.9, mean_u=1.02, uu=1.1**2, ww=0.7**2, spectrum_x=10, spectrum_z=0.5)
    scores = assess(run, model.reference()).scores
    expected = [-0.1, 0.02, 0.1, 0, 0.3, 1, np.log10(2)]
    assert [scores[name].value for name in SCORE_NAMES] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("ny", [32, 33, 48])
def test_the_l2_error_is_an_accurate_integral_on_a_coarse_grid(model, ny):
    def error(d):
        return 0.2 * d * np.exp(-d / 0.05)

    run = model.run(ny=ny)
    lopsided = 0.1 * run.y * (1 - run.y**2)
    batch = replace(run.batches[0], mean_u=run.batches[0].mean_u + error(1 - np.abs(run.y)) + lopsided)
    exact = np.sqrt(quad(lambda d: error(d) ** 2, 0, 1)[0] / quad(lambda d: model.mean_u(d) ** 2, 0, 1, limit=200)[0])
    score = assess(replace(run, batches=[batch]), model.reference()).scores["mean_velocity"]
    assert score.value == pytest.approx(exact * model.bulk_velocity, rel=1e-3)
    assert score.error is None


def test_spectra_are_scored_above_the_buffer_layer_without_the_mean_mode(model):
    run, reference = model.run(), model.reference()
    energy = reference.spectra.x.copy()
    energy[:, 0] *= 100
    reference = replace(reference, spectra=replace(reference.spectra, x=energy))
    run = scaled(run, spectrum_x=np.where(run.kx == 0, 100, 1))
    assert assess(run, reference).scores["spectrum_x"].value < 1e-4


def test_the_sampling_error_of_a_mean_is_its_standard_error(model):
    factors = 1 + 0.01 * np.random.default_rng(0).normal(size=8)
    assessment = assess(with_stress_history(model.run(), factors), model.reference())
    assert assessment.scores["skin_friction"].error == pytest.approx(factors.std(ddof=1) / np.sqrt(8))
    assert assessment.notes == []


def test_peaks_are_found_between_grid_points(model):
    assessment = assess(model.run(), model.reference())
    unfiltered = np.sqrt(model.variances(np.linspace(0, 1, 100001))[0].max())
    share = (1 - model.decay_x**8) * (1 - model.decay_z**8)
    assert assessment.reference_peak_rms["u"] == pytest.approx(unfiltered, rel=1e-5)
    assert assessment.peak_rms["u"].value == pytest.approx(unfiltered * np.sqrt(share), rel=2e-3)


def test_the_shear_stresses_sum_to_a_straight_line(model):
    run = model.run()
    profiles = WallUnits(run, run.batches[0])
    np.testing.assert_allclose(profiles.shear_stresses.sum(axis=0), 1 - profiles.wall_distance, atol=1e-12)


@pytest.mark.parametrize(("re_tau", "fitted"), [(500, True), (545, True), (460, True), (600, False), (180, False)])
def test_a_reference_near_a_fitted_one_is_not_held_out(model, re_tau, fitted):
    run = model.run()
    provenance = replace(run.provenance, fitted_references=[FittedReference("other", re_tau)])
    assert assess(replace(run, provenance=provenance), model.reference()).fitted is fitted


def test_scores_are_withheld_at_another_reynolds_number(model):
    run = model.run()
    assessment = assess(replace(run, viscosity=1.05 * run.viscosity), model.reference())
    assert assessment.scores == assessment.peak_rms == {}
    assert "another Reynolds number" in assessment.notes[0]


def test_without_files_skin_friction_is_scored_against_published_figures(model, no_reference_data):
    run = model.run(ny=64, viscosity=5e-5)
    assessment = assess(scaled(run, wall_shear_stress=1.01 * (0.049968 * model.bulk_velocity / 0.99994) ** 2))
    assert assessment.reference.name == "jhtdb"
    assert {name: score.value for name, score in assessment.scores.items()} == {"skin_friction": pytest.approx(0.01)}
    assert "eddywall data download" in assessment.notes[0]


def test_a_reference_without_spectra_scores_two_things(model):
    assessment = assess(model.run(), replace(model.reference(), spectra=None))
    assert list(assessment.scores) == ["skin_friction", "mean_velocity"]
    assert "no spectra" in assessment.notes[0]


WOBBLE = 0.002 * (-1) ** np.arange(8)
NOTES = {
    "before averaging began": lambda m: m.run(batches=0),
    "covers only 120 h/U_b": lambda m: m.run(duration=15),
    "Too few batches": lambda m: m.run(batches=2, duration=100),
    "not independent": lambda m: m.run(batches=40, duration=5),
    "laminar": lambda m: scaled(m.run(), uu=0, vv=0, ww=0, spectrum_x=0, spectrum_z=0),
    "skin friction changes by +": lambda m: with_stress_history(m.run(), np.linspace(1, 1.05, 8) + WOBBLE),
    "skin friction changes by -": lambda m: with_stress_history(m.run(), np.append(1.1, np.ones(7)) + WOBBLE),
    "off its straight line": lambda m: scaled(m.run(), uv=0.9),
    "first point is at y+ = 1.07": lambda m: m.run(ny=24),
    "shifts the skin friction by about +0.5%": lambda m: m.run(viscosity=1.02 * m.run().viscosity),
    "from the run": lambda m: m.run(provenance=replace(m.run().provenance, warnings=["from the run"])),
}


@pytest.mark.parametrize("note", NOTES)
def test_each_problem_gets_its_note_and_no_other(model, note):
    (found,) = assess(NOTES[note](model), model.reference()).notes
    assert note in found


def test_a_run_that_blew_up_is_refused(model):
    with pytest.raises(StatisticsError, match="uu is not finite"):
        assess(scaled(model.run(), uu=np.nan), model.reference())
