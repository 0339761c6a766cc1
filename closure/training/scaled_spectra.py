"""Estimated variances and spectra for a Reynolds number at which none are published."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import PchipInterpolator

from eddywall.postprocess.profiles import half_channel_spline
from eddywall.postprocess.references import Reference

INNER_TOP, OUTER_BOTTOM = 60.0, 0.25  # in wall units, and in half-heights


def with_scaled_spectra(flow: Reference, donor: Reference, low: Reference, high: Reference) -> Reference:
    """`flow` with the spectra of `donor`, carried to its Reynolds number.

    Each height takes the donor's spectrum at the matching height, with wavenumbers scaled by the wall distance. The
    variance that `low` and `high` show to grow with log Re_tau is added: to u and w as large eddies, in the shape
    of the donor's outer spectrum, and to v, which the wall shields from those, in proportion.
    """
    spectra = donor.spectra
    if spectra is None or min(each.re_tau for each in (flow, donor, low)) * OUTER_BOTTOM <= INNER_TOP:
        raise ValueError(f"{donor.name} must have spectra, and every Re_tau must exceed {INNER_TOP / OUTER_BOTTOM:g}")
    growth = np.log(flow.re_tau / donor.re_tau) / np.log(high.re_tau / low.re_tau)

    def added_variance(distance: np.ndarray) -> np.ndarray:
        return np.maximum(growth * (_variances(high, distance, flow) - _variances(low, distance, flow)), 0)

    heights = _matching(spectra.heights, donor.re_tau, flow.re_tau)
    outer = np.searchsorted(spectra.heights, OUTER_BOTTOM).clip(max=len(heights) - 1)

    def scaled(energy: np.ndarray, k: np.ndarray) -> np.ndarray:
        edges = np.append(0, k + k[1] / 2)
        cumulative = np.insert(np.cumsum(energy, axis=-1), 0, 0, axis=-1)
        rows = [
            PchipInterpolator(edges, cumulative[:, index], axis=-1)(
                np.append(edges[:-1] * ratio, edges[-1]).clip(max=edges[-1])
            )
            for index, ratio in enumerate(heights / spectra.heights)
        ]
        carried = np.diff(np.stack(rows, axis=1))
        shapes = np.stack(np.broadcast_arrays(energy[0, outer], carried[1], energy[2, outer]))
        return carried + added_variance(heights)[..., None] * shapes / shapes.sum(-1, keepdims=True)

    return replace(
        flow,
        variances=_variances(donor, flow.wall_distance, flow) + added_variance(flow.wall_distance),
        spectra=replace(spectra, heights=heights, x=scaled(spectra.x, spectra.kx), z=scaled(spectra.z, spectra.kz)),
    )


def _variances(reference: Reference, distance: np.ndarray, flow: Reference) -> np.ndarray:
    """The variances of `reference` at the heights that match `distance` in `flow`."""
    if reference.variances is None:
        raise ValueError(f"{reference.name} has no variances")
    spline = half_channel_spline(reference.wall_distance, reference.variances)
    return np.maximum(spline(_matching(distance, flow.re_tau, reference.re_tau)), 0)


def _matching(distance: np.ndarray, re_tau: float, other_re_tau: float) -> np.ndarray:
    """The same y+ near the wall, the same y / h far from it, and a power law between."""
    knots = np.log([INNER_TOP / re_tau, OUTER_BOTTOM])
    share = np.interp(np.log(np.maximum(distance, INNER_TOP / re_tau)), knots, [1, 0])
    return distance * (re_tau / other_re_tau) ** share
