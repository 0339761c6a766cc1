import numpy as np
import pytest

from eddywall.closure.training import scaled_spectra
from eddywall.closure.training.interpolation import interpolated_reference
from eddywall.closure.training.scaled_spectra import with_scaled_spectra
from eddywall.closure.training.spectral_drift import with_drift
from eddywall.postprocess.profiles import half_channel_spline
from eddywall.postprocess.references import load_reference
from eddywall.postprocess.targets import filtered_targets


@pytest.fixture
def estimate(reference_data):
    low, high, donor = map(load_reference, ("lm550", "lm5200", "mkm590"))
    return lambda re_tau: with_scaled_spectra(interpolated_reference(low, high, re_tau), donor, low, high)


def test_at_its_own_reynolds_number_the_donor_comes_back(estimate):
    donor = load_reference("mkm590")
    same = estimate(donor.re_tau)
    np.testing.assert_allclose(same.spectra.x, donor.spectra.x, atol=1e-12)
    np.testing.assert_allclose(same.spectra.z, donor.spectra.z, atol=1e-12)


def test_spectra_sum_to_the_variances(estimate):
    flow = estimate(2000)
    variances = half_channel_spline(flow.wall_distance, flow.variances)(flow.spectra.heights)
    for spectrum in (flow.spectra.x, flow.spectra.z):
        assert spectrum.min() >= 0
        np.testing.assert_allclose(spectrum.sum(-1), variances, rtol=0.01)


def test_the_drift_between_two_references_predicts_a_third(reference_data, monkeypatch):
    monkeypatch.setattr(scaled_spectra, "INNER_TOP", 30.0)  # Re_tau 180 has no room for the usual wall layer
    first, second, third, *bounds = map(load_reference, ("mkm180", "mkm395", "mkm590", "lm550", "lm5200"))
    plain = with_scaled_spectra(third, second, *bounds)
    drifted = with_drift(plain, second, with_scaled_spectra(second, first, *bounds), first.re_tau)

    def v_rms(reference):
        kx = np.arange(10.0)
        return filtered_targets(reference, np.linspace(0.15, 0.8, 14), kx, 2 * kx).variances[1] ** 0.5

    assert np.mean(v_rms(plain) / v_rms(third)) > 1.06
    assert np.mean(v_rms(drifted) / v_rms(third)) == pytest.approx(1, abs=0.015)
    np.testing.assert_allclose(drifted.spectra.x.sum(-1), plain.spectra.x.sum(-1), rtol=1e-6)


def test_a_donor_without_spectra_is_refused(reference_data):
    low, high = load_reference("lm550"), load_reference("lm5200")
    with pytest.raises(ValueError, match="lm550 must have spectra"):
        with_scaled_spectra(interpolated_reference(low, high, 800), low, low, high)
