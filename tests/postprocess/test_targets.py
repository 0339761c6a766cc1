from dataclasses import replace

import numpy as np
import pytest

from eddywall.postprocess.targets import filtered_targets, rebin

DISTANCES = np.array([0, 0.0007, 0.013, 0.31, 1])


def test_targets_of_a_separable_spectrum_are_exact(model):
    targets = filtered_targets(model.reference(), DISTANCES, np.arange(6.0), 2 * np.arange(9.0))
    share_x, share_z = 1 - model.decay_x**6, 1 - model.decay_z**9
    np.testing.assert_allclose(targets.mean_u, model.mean_u(DISTANCES), rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(targets.variances, model.variances(DISTANCES) * share_x * share_z, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(targets.spectrum_x, model.spectrum(model.heights, model.decay_x, 6) * share_z)
    np.testing.assert_allclose(targets.spectrum_z, model.spectrum(model.heights, model.decay_z, 9) * share_x)


def test_shares_are_interpolated_in_log_height_and_held_beyond(model):
    heights, shares = np.array([0.01, 0.04, 0.16]), np.array([0.2, 0.4, 0.6])
    energy = np.broadcast_to(np.stack([shares, 0 * shares, 1 - shares], axis=-1), (3, 3, 3))
    reference, k = model.reference(), np.arange(3.0)
    spectra = replace(reference.spectra, heights=heights, kx=k, kz=k, x=energy, z=energy)
    d = np.array([0.005, 0.02, 0.9])
    targets = filtered_targets(replace(reference, spectra=spectra), d, k[:2], k)
    np.testing.assert_allclose(targets.variances, model.variances(d) * [0.2, 0.3, 0.6], rtol=1e-4)


def test_a_smaller_box_gathers_whole_bands():
    energy = np.random.default_rng(0).random(12)
    rebinned, share = rebin(energy, np.arange(12.0), 3 * np.arange(5.0))
    np.testing.assert_allclose(rebinned, [energy[:2].sum(), *energy[2:11].reshape(3, 3).sum(axis=1), np.nan])
    assert share == pytest.approx(1)


def test_a_larger_box_splits_them():
    energy = np.random.default_rng(0).random(12)
    rebinned, share = rebin(energy, np.arange(12.0), np.arange(11) / 3)
    assert rebinned.min() > 0
    np.testing.assert_allclose(rebinned[2:].reshape(3, 3).sum(axis=1), energy[1:4])
    assert share == pytest.approx(energy[:4].sum() / energy.sum())


def test_without_spectra_there_is_only_a_mean_target(model):
    targets = filtered_targets(replace(model.reference(), spectra=None), DISTANCES, np.arange(4.0), np.arange(4.0))
    assert targets.variances is None
    assert targets.spectrum_x is None


def test_wrong_coordinates_are_refused(model):
    k = np.arange(4.0)
    with pytest.raises(ValueError, match="between 0 and 1"):
        filtered_targets(model.reference(), np.array([-1.0, 0]), k, k)
    with pytest.raises(ValueError, match="wavenumbers must be"):
        filtered_targets(model.reference(), DISTANCES, k, np.fft.fftfreq(4))
