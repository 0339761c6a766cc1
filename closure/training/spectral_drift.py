"""Corrects an estimate of spectra by the error that the same method makes between two references."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import PchipInterpolator

from eddywall.postprocess.references import Reference
from eddywall.postprocess.targets import band_edges

SHARES = np.linspace(0.5, 0.95, 10)  # of the energy; the first half lies in too few modes to show a trend


def with_drift(estimate: Reference, donor: Reference, trial: Reference, trial_from: float) -> Reference:
    """`estimate`, which was carried from `donor`, with its wavenumbers stretched.

    `trial` is the donor's own flow, carried in the same way from the Reynolds number `trial_from`. The stretch that
    takes it to the truth is fitted as a line in the share of the energy below each wavenumber. It is continued in
    Re_tau^(-1/2), as the variance that viscosity withholds from the inertial range is.
    """
    spectra, true, tried = estimate.spectra, donor.spectra, trial.spectra
    assert spectra is not None and true is not None and tried is not None
    reach = (donor.re_tau**-0.5 - estimate.re_tau**-0.5) / (trial_from**-0.5 - donor.re_tau**-0.5)
    heights = np.log(true.heights.clip(tried.heights[0], tried.heights[-1]))

    def drifted(energy: np.ndarray, k: np.ndarray, truth: np.ndarray, trial: np.ndarray) -> np.ndarray:
        errors = truth - PchipInterpolator(np.log(tried.heights), trial, axis=1)(heights)
        edges, result = band_edges(k), np.empty_like(energy)
        for row in np.ndindex(energy.shape[:2]):
            below = _shares_below(energy[row])
            stretch = np.exp(reach * np.polynomial.Polynomial.fit(SHARES, errors[row], 1)(below))
            moved = PchipInterpolator(edges * stretch, below)(np.minimum(edges[:-1], edges[-1] * stretch[-1]))
            result[row] = np.diff(moved, append=1).clip(min=0) * energy[row].sum()
        return result

    x = drifted(spectra.x, spectra.kx, _log_quantiles(true.x, true.kx), _log_quantiles(tried.x, tried.kx))
    z = drifted(spectra.z, spectra.kz, _log_quantiles(true.z, true.kz), _log_quantiles(tried.z, tried.kz))
    return replace(estimate, spectra=replace(spectra, x=x, z=z))


def _shares_below(energy: np.ndarray) -> np.ndarray:
    """At the edges of the bands."""
    return np.append(0, np.cumsum(energy)) / energy.sum()


def _log_quantiles(energy: np.ndarray, k: np.ndarray) -> np.ndarray:
    """The wavenumbers below which each of `SHARES` lies: [3, height, share]."""
    return np.log(np.apply_along_axis(lambda row: np.interp(SHARES, _shares_below(row), band_edges(k)), -1, energy))
