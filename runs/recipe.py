"""The keys of a training recipe."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from eddywall.closure.catalogue import SHIPPED
from eddywall.closure.checked import Count, Natural, NonNegative, Positive
from eddywall.closure.training.batch import TrainingFlow
from eddywall.closure.training.interpolation import interpolated_reference
from eddywall.closure.training.scaled_spectra import with_scaled_spectra
from eddywall.closure.training.spectral_drift import with_drift
from eddywall.postprocess.references import Reference
from eddywall.postprocess.references.catalogue import KNOWN_FLOWS
from eddywall.runs import RECIPES
from eddywall.runs.schema import Box, Modes, SchemeSettings
from eddywall.runs.settings import Section, Table, load_settings
from eddywall.runs.walls import WallSettings
from eddywall.solver.stability import DEFAULT_CFL, MEAN_SHARE_OF_LIMIT

PATH_KEYS = {"reference", "interpolate_between", "spectra_from", "drift_from", "start_from", "data"}
TRAINING_CFL = MEAN_SHARE_OF_LIMIT * DEFAULT_CFL
Share = Annotated[float, Field(ge=0, le=1, strict=True)]


class ModelSettings(Section):
    start_from: str | None = None
    experts: Count = 6
    position_width: Count = 32
    multiplier_width: Count = 16
    pointwise_width: Count = 6
    bregman_layers: Natural = 0
    critical_layer: bool = False

    @property
    def adds_critical_layer(self) -> bool:
        return self.critical_layer and self.start_from is not None


class Tolerances(Section):
    friction: Positive = 0.02
    mean_u: Positive = 0.008
    inner_u: Positive = 0.02
    rms_u: Positive = 0.04
    rms_v: Positive = 0.04
    rms_w: Positive = 0.04
    spectra: Positive = 0.015
    imbalance: Positive = 0.02
    stiffness: Positive = 0.5


class TrainingSettings(Section):
    iterations: Count
    window: Count = 24
    learning_rate: Positive = 0.004
    weight_decay: NonNegative = 0.02
    memory: Annotated[float, Field(ge=0, lt=1, strict=True)] = 0.3
    adjoint_decay: Share = 0.98
    prior_sigma: Positive | None = None
    spin_up: Natural = 800
    check_every: Count = 100
    check_steps: Count = 2000
    device: Literal["auto", "cpu", "cuda"] = "auto"
    wall_clock_limit: Positive | None = None


class FlowEntry(Section):
    reference: str | None = None
    re_tau: Positive | None = None
    modes: Modes
    box: Box | None = None
    spacing: Box | None = None
    cfl: Positive = TRAINING_CFL
    weight: Positive = 1.0

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if (self.box is None) == (self.spacing is None):
            raise ValueError("give either box = [Lx, Lz] or spacing = [dx+, dz+]")
        if self.reference is not None and self.re_tau is not None:
            raise ValueError("give either a reference or the re_tau to interpolate to")
        return self


class TrajectoryEntry(Section):
    data: Annotated[str, Field(min_length=1)]
    frames: Count = 4
    batch: Count = 2
    cfl: Positive = TRAINING_CFL
    weight: Positive = 1.0


class Recipe(Section):
    role: Literal["stress"] = "stress"
    model: ModelSettings = ModelSettings()
    solver: SchemeSettings = SchemeSettings()
    walls: WallSettings = WallSettings()
    training: TrainingSettings
    tolerances: Tolerances = Tolerances()
    reference: str | None = None  # of the flows that name none
    interpolate_between: tuple[str, str] | None = None
    spectra_from: str | None = None  # scaled to the interpolated flows
    drift_from: str | None = None  # a second reference with spectra, which shows how that scaling errs
    flows: list[FlowEntry] = Field(default_factory=list)
    trajectories: list[TrajectoryEntry] = Field(default_factory=list)
    seed: Natural = 0

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if not self.flows and not self.trajectories:
            raise ValueError("give flows, trajectories or both to train on")
        if self.drift_from is not None and self.spectra_from in (None, self.drift_from):
            raise ValueError("drift_from: needs spectra_from to name another reference")
        for index, flow in enumerate(self.flows):
            if not self._sources(flow):
                missing = "reference" if flow.re_tau is None else "interpolate_between"
                raise ValueError(f"{missing}: missing, and flows[{index}] needs it")
        return self

    @model_validator(mode="after")
    def _check_solver(self) -> Self:
        self.solver.check_walls(self.walls)
        if self.solver.backend == "dedalus":
            raise ValueError("solver.backend: Dedalus has no gradients; train with torch, which is the same scheme")
        if self.walls.mask is not None:
            raise ValueError("walls.mask: the references are channels without obstacles")
        if self.solver.backend == "penalized" and self.trajectories:
            raise ValueError("trajectories: data sets lie on the Chebyshev grid, and need solver.backend = torch")
        return self

    @classmethod
    def anchor_paths(cls, table: Table, folder: Path) -> None:
        """A shipped recipe's data sets are the user's own, so their paths start from the working folder."""

        def anchored(value: object) -> object:
            if isinstance(value, list):
                return [anchored(each) for each in value]
            is_path = isinstance(value, str) and value not in KNOWN_FLOWS and value not in SHIPPED
            return str(folder / Path(str(value)).expanduser()) if is_path else value

        parts = [table, table.get("model")]
        for name in ("flows",) if folder == RECIPES else ("flows", "trajectories"):
            parts += entries if isinstance(entries := table.get(name), list) else []
        for part in parts:
            if isinstance(part, dict):
                part |= {key: anchored(part[key]) for key in part.keys() & PATH_KEYS}

    @property
    def reference_names(self) -> list[str]:
        names = [name for flow in self.flows for name in self._sources(flow)]
        return list(dict.fromkeys([*names, *filter(None, (self.spectra_from, self.drift_from))]))

    def training_flows(self, references: dict[str, Reference]) -> list[TrainingFlow]:
        """The flows, given each of `reference_names` loaded."""
        flows = []
        for entry in self.flows:
            if entry.re_tau is None:
                reference = references[self._sources(entry)[0]]
            else:
                reference = self._estimate(entry.re_tau, references)
            box = entry.box
            if box is None:
                assert entry.spacing is not None
                (dx_plus, dz_plus), (nx, _, nz) = entry.spacing, entry.modes
                box = (dx_plus * nx / reference.re_tau, dz_plus * nz / reference.re_tau)
            is_penalized = self.solver.backend == "penalized"
            walls = self.walls.axis(entry.modes[1], 1 / reference.re_bulk) if is_penalized else None
            scheme = self.solver.time_scheme()
            flows.append(TrainingFlow(reference, entry.modes, box, entry.cfl, entry.weight, walls, scheme))
        return flows

    def _estimate(self, re_tau: float, references: dict[str, Reference]) -> Reference:
        low, high = sorted((references[name] for name in self.interpolate_between or ()), key=lambda each: each.re_tau)
        estimate = interpolated_reference(low, high, re_tau)
        if self.spectra_from is None:
            return estimate
        donor = references[self.spectra_from]
        estimate = with_scaled_spectra(estimate, donor, low, high)
        if self.drift_from is None:
            return estimate
        second = references[self.drift_from]
        return with_drift(estimate, donor, with_scaled_spectra(donor, second, low, high), second.re_tau)

    def _sources(self, flow: FlowEntry) -> tuple[str, ...]:
        if flow.re_tau is not None:
            return self.interpolate_between or ()
        name = flow.reference or self.reference
        return (name,) if name else ()


def load_recipe(name_or_path: str | Path, overrides: Sequence[str] = ()) -> Recipe:
    """A recipe file or a shipped recipe, with each `KEY=VALUE` of `overrides` applied."""
    return load_settings(Recipe, name_or_path, overrides, RECIPES)
