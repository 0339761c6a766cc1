"""Turns a study into its trials. Every closure and reference is loaded here, so bad input stops it before any run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from eddywall.closure.catalogue import NAMES, load_closure
from eddywall.closure.training.interpolation import interpolated_reference
from eddywall.closure.weights import Provenance
from eddywall.postprocess.assessment import find_reference
from eddywall.postprocess.references import load_reference
from eddywall.postprocess.references.reference import ReferenceFlow
from eddywall.runs.schema import Case, ClosureSettings, FlowSettings, GridSettings
from eddywall.runs.study.schema import Study, StudyCase
from eddywall.solver.chebyshev import gauss_points

RUNS_FOLDER = "runs"


@dataclass(frozen=True)
class Model:
    label: str
    closure: str  # a name, or an absolute path
    parameters: int
    training: Provenance | None

    @property
    def sha256(self) -> str | None:
        return self.training.sha256 if self.training else None


@dataclass(frozen=True)
class Trial:
    """One run of a study: a case with one model and one seed."""

    case_name: str
    model: Model
    case: Case
    reference: ReferenceFlow
    is_interpolated: bool

    def __str__(self) -> str:
        return f"{self.case_name}, {self.model.label}, seed {self.case.seed}"

    @property
    def folder(self) -> Path:
        """Within the study's folder."""
        return Path(RUNS_FOLDER, file_name(self.case_name), file_name(self.model.label), f"seed-{self.case.seed}")

    @property
    def resolution(self) -> dict[str, float]:
        """In the reference's wall units."""
        re_tau, (nx, ny, nz), (length, width) = self.reference.re_tau, self.case.grid.modes, self.case.flow.box
        return {
            "re_tau": re_tau,
            "dx_plus": re_tau * length / nx,
            "dz_plus": re_tau * width / nz,
            "first_y_plus": re_tau * float(1 + gauss_points(ny).min()),
        }

    @property
    def work(self) -> float:
        """Roughly proportional to the run time: modes times steps."""
        (nx, ny, nz), (length, width), time = self.case.grid.modes, self.case.flow.box, self.case.time
        dt = time.dt or time.cfl / (2 * nx / length + nz / width / 2 + ny / 10)
        return math.prod((nx, ny, nz)) * time.end / dt


def file_name(label: str) -> str:
    """A different file name for every label, with no separator or dot in it."""
    return quote(label, safe="").replace(".", "%2E")


def plan_trials(study: Study, only: Sequence[str] = (), skip: Sequence[str] = ()) -> list[Trial]:
    """The trials in the file's order. `only` and `skip` hold labels of models and names of cases."""
    pairs = _selected_pairs(study, only, skip)
    models = {label: _load_model(study, label) for label in dict.fromkeys(label for _, label in pairs)}
    references = {name: _load_reference(study, name) for name in dict.fromkeys(name for name, _ in pairs)}
    return [
        Trial(
            case_name=name,
            model=models[label],
            case=_run_case(study, study.cases[name], references[name], models[label], seed),
            reference=references[name],
            is_interpolated=study.cases[name].reference is None,
        )
        for name, label in pairs
        for seed in study.cases[name].seeds or study.seeds
    ]


def chosen_names(groups: Sequence[list[str]], only: Sequence[str], skip: Sequence[str]) -> list[list[str]]:
    """What `only` and `skip` leave of each group of names. A group that `only` does not mention stays whole."""
    known = dict.fromkeys(name for names in groups for name in names)
    for option, names in (("--only", only), ("--skip", skip)):
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"{option}: {unknown[0]!r} is not one of {', '.join(known)}")
    kept = ([name for name in names if name in only] or names for names in groups)
    return [[name for name in names if name not in skip] for names in kept]


def _selected_pairs(study: Study, only: Sequence[str], skip: Sequence[str]) -> list[tuple[str, str]]:
    models, cases = chosen_names([list(study.models), list(study.cases)], only, skip)
    pairs = [(name, label) for name in cases for label in models if label in (study.cases[name].models or study.models)]
    if not pairs:
        raise ValueError("--only and --skip leave nothing to run: none of the chosen cases takes a chosen model")
    return pairs


def _load_model(study: Study, label: str) -> Model:
    source = study.models[label]
    try:
        closure, training = load_closure(source)
    except (ValueError, OSError) as error:
        raise ValueError(f"models.{label}: {error}") from error
    parameters = sum(weights.numel() for weights in closure.parameters()) if closure and training else 0
    return Model(label, source if source in NAMES else str(Path(source).expanduser().absolute()), parameters, training)


def _load_reference(study: Study, name: str) -> ReferenceFlow:
    entry = study.cases[name]
    try:
        reference = find_reference(entry.reference) if entry.reference else _interpolate(study, entry)
    except (ValueError, OSError) as error:
        raise ValueError(f"cases.{name}: {error}") from error
    if entry.re_bulk is not None and not reference.fits(entry.re_bulk):
        raise ValueError(
            f"cases.{name}.re_bulk: {entry.re_bulk:g} is too far from the {reference.re_bulk:.0f} of {reference.name}"
        )
    return reference


def _interpolate(study: Study, entry: StudyCase) -> ReferenceFlow:
    assert study.interpolate_between is not None and entry.re_tau is not None
    low, high = sorted(map(load_reference, study.interpolate_between), key=lambda each: each.re_tau)
    return interpolated_reference(low, high, entry.re_tau)


def _run_case(study: Study, entry: StudyCase, reference: ReferenceFlow, model: Model, seed: int) -> Case:
    own_time = entry.time.model_dump(exclude_unset=True) if entry.time else {}
    return Case(
        # Rounded, so that round-off in a reference's bulk velocity cannot keep a run from resuming elsewhere.
        flow=FlowSettings(re_bulk=entry.re_bulk or round(reference.re_bulk, 1), box=entry.box),
        grid=GridSettings(modes=entry.modes),
        solver=study.solver,
        closure=ClosureSettings(model=model.closure),
        time=study.time.model_copy(update=own_time),
        output=study.output,
        seed=seed,
    )
