"""Judge a run: choose its reference, score it where that is fair, and say what to beware of."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

from eddywall.postprocess.diagnostics import diagnose
from eddywall.postprocess.references.catalogue import KNOWN_FLOWS, KnownFlow, how_to_get, nearest_flow
from eddywall.postprocess.references.loading import load_reference
from eddywall.postprocess.references.reference import Reference, ReferenceFlow
from eddywall.postprocess.sampling import Estimate, jackknife
from eddywall.postprocess.scores import is_fitted, peak_rms, score, skin_friction
from eddywall.postprocess.statistics import Averages, Statistics, StatisticsError, pool
from eddywall.postprocess.wall_units import WallUnits


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """What can be said of a run. Whatever cannot is left out, and `notes` says why.

    `flow` holds the run's own re_tau, re_bulk and skin_friction. `scores` is empty if the run has no average
    or the reference is at another Reynolds number. Peak rms values are in the reference's wall units.
    """

    notes: list[str]
    averaging_time: float = 0.0  # h / U_b
    reference: ReferenceFlow | None = None
    fitted: bool | None = None
    flow: dict[str, Estimate] = field(default_factory=dict)
    scores: dict[str, Estimate] = field(default_factory=dict)
    peak_rms: dict[str, Estimate] = field(default_factory=dict)
    reference_peak_rms: dict[str, float] = field(default_factory=dict)


def find_reference(name_or_path: str | Path) -> ReferenceFlow:
    """Load a reference. A known one whose files are not at hand comes as its published figures alone."""
    known = KNOWN_FLOWS.get(name_or_path) if isinstance(name_or_path, str) else None
    if known is not None and not known.path.is_file():
        return known
    return load_reference(name_or_path)


def assess(statistics: Statistics, reference: ReferenceFlow | None = None) -> Assessment:
    """Compare a run with a reference, by default the known one nearest in bulk Reynolds number."""
    warnings = statistics.provenance.warnings
    if not statistics.batches:
        return Assessment(notes=["No scores: the run ended before averaging began.", *warnings], reference=reference)
    average = pool(statistics.batches)
    _check_usable(average)
    re_bulk = average.bulk_velocity / statistics.viscosity
    reference = reference or find_reference(nearest_flow(re_bulk).name)
    fits = reference.fits(re_bulk)
    run_peaks, reference_peaks = _peaks(statistics, reference) if fits else ({}, {})
    return Assessment(
        notes=[*_reference_notes(statistics, reference, re_bulk), *diagnose(statistics), *warnings],
        averaging_time=float(average.duration * average.bulk_velocity),
        reference=reference,
        fitted=is_fitted(statistics.provenance, reference),
        flow=jackknife(lambda sample: _flow(statistics, sample), statistics.batches),
        scores=score(statistics, reference) if fits else {},
        peak_rms=run_peaks,
        reference_peak_rms=reference_peaks,
    )


def _check_usable(average: Averages) -> None:
    for item in fields(average):
        if not np.isfinite(getattr(average, item.name)).all():
            raise StatisticsError(f"the average of {item.name} is not finite: the run blew up")
    if average.bulk_velocity <= 0 or average.wall_shear_stress <= 0:
        raise StatisticsError("the mean bulk velocity and wall shear stress must be positive to define wall units")


def _flow(statistics: Statistics, average: Averages) -> dict[str, float]:
    return {
        "re_tau": np.sqrt(max(average.wall_shear_stress, 0)) / statistics.viscosity,
        "re_bulk": average.bulk_velocity / statistics.viscosity,
        "skin_friction": skin_friction(average),
    }


def _peaks(statistics: Statistics, reference: ReferenceFlow) -> tuple[dict[str, Estimate], dict[str, float]]:
    """The peak rms values of the run, and of the unfiltered reference if it has any."""

    def measure(average: Averages) -> dict[str, float]:
        run = WallUnits(statistics, average, reference)
        return peak_rms(run.wall_distance, run.variances)

    peaks = jackknife(measure, statistics.batches)
    if isinstance(reference, Reference) and reference.variances is not None:
        return peaks, peak_rms(reference.wall_distance, reference.variances)
    return peaks, {}


def _reference_notes(statistics: Statistics, reference: ReferenceFlow, re_bulk: float) -> Iterator[str]:
    name, ratio = reference.name, re_bulk / reference.re_bulk
    numbers = f"Re_bulk is {re_bulk:.0f} in the run and {reference.re_bulk:.0f} in {name}"
    if not reference.fits(re_bulk):
        yield (
            f"No scores: the reference is at another Reynolds number. {numbers}. "
            f"Run with flow.re_bulk = {reference.re_bulk:.0f}, or name another reference."
        )
        return
    if abs(ratio - 1) > 0.004:
        yield f"{numbers}, which alone shifts the skin friction by about {ratio**-0.25 - 1:+.1%}."
    if isinstance(reference, KnownFlow):
        yield (
            f"The curves of {name} are not at hand, so only skin friction is scored, against its published Re_tau "
            f"and bulk velocity. For the rest, {how_to_get(reference)}."
        )
    elif isinstance(reference, Reference) and reference.spectra is None:
        yield f"{name} has no spectra, so only skin friction and mean velocity are scored."
    fitted_names = [fitted.name for fitted in statistics.provenance.fitted_references]
    if is_fitted(statistics.provenance, reference) and name not in fitted_names:
        yield f"{name} is not held out: the closure was fitted within 10 % of its Re_tau ({', '.join(fitted_names)})."
