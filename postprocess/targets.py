"""What a perfect LES on a given grid would measure, estimated from a reference DNS."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator

from eddywall.postprocess.profiles import half_channel_spline
from eddywall.postprocess.references.reference import Reference


@dataclass(frozen=True, kw_only=True)
class Targets:
    """Targets in the reference's wall units. All but `mean_u` are None for a reference without spectra."""

    mean_u: np.ndarray  # [y]
    variances: np.ndarray | None = None  # [3, y]
    heights: np.ndarray | None = None  # [height], wall distances in h
    spectrum_x: np.ndarray | None = None  # [3, height, kx], energy per mode; NaN beyond the reference's wavenumbers
    spectrum_z: np.ndarray | None = None  # [3, height, kz]


def filtered_targets(reference: Reference, wall_distance: np.ndarray, kx: np.ndarray, kz: np.ndarray) -> Targets:
    """Estimate the statistics of the reference after a sharp filter at the run's cut-offs in x and z.

    With f the share of a one-dimensional spectrum below the cut-off, the variances are the reference's times
    f_x f_z, the x spectra are the reference's times f_z, and the z spectra times f_x. That is exact for a
    separable spectrum. `wall_distance` is in h, from 0 to 1; `kx` and `kz` are the run's 0, dk, 2 dk, ...
    """
    if np.min(wall_distance) < -1e-6 or np.max(wall_distance) > 1 + 1e-6:
        raise ValueError("wall distances must lie between 0 and 1")
    mean_u = half_channel_spline(reference.wall_distance, reference.mean_u)(wall_distance)
    spectra = reference.spectra
    if spectra is None or reference.variances is None:
        return Targets(mean_u=mean_u)
    spectrum_x, share_x = rebin(spectra.x, spectra.kx, kx)
    spectrum_z, share_z = rebin(spectra.z, spectra.kz, kz)
    variances = np.maximum(half_channel_spline(reference.wall_distance, reference.variances)(wall_distance), 0)
    for share in (share_x, share_z):
        variances *= _interpolate_share(share, spectra.heights, wall_distance)
    return Targets(
        mean_u=mean_u,
        variances=variances,
        heights=spectra.heights,
        spectrum_x=spectrum_x * share_z[..., None],
        spectrum_z=spectrum_z * share_x[..., None],
    )


def rebin(energy: np.ndarray, k: np.ndarray, new_k: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move energy per mode [..., k] to other wavenumbers, conserving it; also return the share [...] they hold.

    A mode stands for the band within half a spacing of it. The cumulative energy is interpolated monotonically
    to the new bands' edges and differenced. A band that reaches past the last old one is NaN.
    """
    edges, new_edges = band_edges(k), band_edges(new_k)
    cumulative = np.insert(np.cumsum(energy, axis=-1), 0, 0, axis=-1)
    below = PchipInterpolator(edges, cumulative, axis=-1)(np.minimum(new_edges, edges[-1]))
    reached = new_edges[1:] <= edges[-1] * (1 + 1e-6)
    return np.where(reached, np.diff(below, axis=-1), np.nan), below[..., -1] / cumulative[..., -1]


def band_edges(k: np.ndarray) -> np.ndarray:
    k = np.asarray(k, float)
    if len(k) < 2 or not k[-1] > 0 or not np.allclose(k, np.linspace(0, k[-1], len(k))):
        raise ValueError("wavenumbers must be 0, dk, 2 dk, ..., and at least two")
    return np.append(0, k + k[1] / 2)


def _interpolate_share(share: np.ndarray, heights: np.ndarray, wall_distance: np.ndarray) -> np.ndarray:
    """Interpolate [3, height] to [3, y] in log y+, holding the value beyond the first and the last height."""
    if len(heights) == 1:
        return share
    held = np.clip(wall_distance, heights[0], heights[-1])
    return PchipInterpolator(np.log(heights), share, axis=-1)(np.log(held))
