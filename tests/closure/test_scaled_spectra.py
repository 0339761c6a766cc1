import numpy as np
import pytest

from eddywall.closure.training.interpolation import interpolated_reference
from eddywall.closure.training.scaled_spectra import with_scaled_spectra
from eddywall.postprocess.profiles import half_channel_spline
from eddywall.postprocess.references import load_reference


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


def test_a_donor_without_spectra_is_refused(reference_data):
    low, high = load_reference("lm550"), load_reference("lm5200")
    with pytest.raises(ValueError, match="lm550 must have spectra"):
        with_scaled_spectra(interpolated_reference(low, high, 800), low, low, high)
