"""Errors of a run against a reference at its Reynolds number, in the reference's wall units."""

import numpy as np

from eddywall.postprocess.profiles import l2_norm, peak, wall_distances
from eddywall.postprocess.references.reference import Reference, ReferenceFlow
from eddywall.postprocess.sampling import Estimate, jackknife
from eddywall.postprocess.statistics import VELOCITY_COMPONENTS, Averages, Provenance, Statistics
from eddywall.postprocess.targets import Targets, filtered_targets
from eddywall.postprocess.wall_units import WallUnits

SCORE_NAMES = ("skin_friction", "mean_velocity", "rms_u", "rms_v", "rms_w", "spectrum_x", "spectrum_z")

LOWEST_SPECTRUM_Y_PLUS = 20.0
FITTED_RE_TAU_TOLERANCE = 0.1


def score(statistics: Statistics, reference: ReferenceFlow) -> dict[str, Estimate]:
    """Those of `SCORE_NAMES` that the reference has data for. It must fit the run; `assess` sees to that."""
    targets = None
    if isinstance(reference, Reference):
        targets = filtered_targets(reference, wall_distances(statistics.y), statistics.kx, statistics.kz)

    def measure(average: Averages) -> dict[str, float]:
        errors = {"skin_friction": skin_friction(average) / reference.skin_friction - 1}
        if targets is not None:
            run = WallUnits(statistics, average, reference)
            errors |= _profile_errors(run, targets) | _spectrum_errors(run, targets)
        return errors

    return jackknife(measure, statistics.batches)


def skin_friction(average: Averages) -> float:
    """C_f = 2 tau_w / U_b^2."""
    return 2 * average.wall_shear_stress / average.bulk_velocity**2


def peak_rms(wall_distance: np.ndarray, variances: np.ndarray) -> dict[str, float]:
    """The largest rms value of each velocity component."""
    return {
        component: float(np.sqrt(peak(wall_distance, variance)))
        for component, variance in zip(VELOCITY_COMPONENTS, variances, strict=True)
    }


def is_fitted(provenance: Provenance, reference: ReferenceFlow) -> bool:
    """Whether the closure was fitted to this reference, or to any other within 10 % of it in Re_tau."""
    return any(
        abs(reference.re_tau - fitted.re_tau) <= FITTED_RE_TAU_TOLERANCE * max(reference.re_tau, fitted.re_tau)
        for fitted in provenance.fitted_references
    )


def _profile_errors(run: WallUnits, targets: Targets) -> dict[str, float]:
    """||run - target|| / ||target|| for the mean velocity and each rms value."""
    pairs = {"mean_velocity": (run.mean_u, targets.mean_u)}
    if targets.variances is not None:
        for component, variance, target in zip(VELOCITY_COMPONENTS, run.variances, targets.variances, strict=True):
            pairs[f"rms_{component}"] = (np.sqrt(variance), np.sqrt(target))
    return {
        name: float(l2_norm(run.wall_distance, values - target) / l2_norm(run.wall_distance, target))
        for name, (values, target) in pairs.items()
    }


def _spectrum_errors(run: WallUnits, targets: Targets) -> dict[str, float]:
    """Mean |log10(run / target)| over components, heights above y+ = 20, and the k > 0 that the reference reaches."""
    if targets.heights is None or targets.spectrum_x is None or targets.spectrum_z is None:
        return {}
    scored = targets.heights * run.re_tau > LOWEST_SPECTRUM_Y_PLUS
    errors = {}
    for name, energy, target in zip(
        ("spectrum_x", "spectrum_z"),
        run.spectra(targets.heights[scored]),
        (targets.spectrum_x[:, scored], targets.spectrum_z[:, scored]),
        strict=True,
    ):
        energy, target = energy[..., 1:], target[..., 1:]
        reached = target > 0
        if reached.any() and np.isfinite(energy).all():
            errors[name] = float(np.mean(np.abs(np.log10(energy[reached] / target[reached]))))
    return errors
