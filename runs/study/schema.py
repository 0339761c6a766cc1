"""The keys of a study file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from eddywall.closure.catalogue import NAMES
from eddywall.closure.checked import Natural
from eddywall.postprocess.references.catalogue import KNOWN_FLOWS
from eddywall.runs.schema import Box, Modes, OutputSettings, Reynolds, SolverSettings, TimeSettings
from eddywall.runs.settings import Section, Table, load_settings

STUDIES = Path(__file__).parent / "shipped"


def _check_distinct(seeds: list[int]) -> list[int]:
    if len(set(seeds)) < len(seeds):
        raise ValueError(f"should all differ, not {seeds}")
    return seeds


Name = Annotated[str, Field(min_length=1)]
Seeds = Annotated[list[Natural], Field(min_length=1), AfterValidator(_check_distinct)]


class StudyCase(Section):
    reference: Name | None = None
    re_tau: Reynolds | None = None
    re_bulk: Reynolds | None = None  # by default the reference's
    box: Box
    modes: Modes
    time: TimeSettings | None = None  # the keys that it gives replace the study's
    models: Annotated[list[Name], Field(min_length=1)] | None = None
    seeds: Seeds | None = None

    @model_validator(mode="after")
    def _check_reference(self) -> Self:
        if (self.reference is None) == (self.re_tau is None):
            raise ValueError("give either a reference or the re_tau to interpolate to")
        return self


class Study(Section):
    models: Annotated[dict[Name, Name], Field(min_length=1)]  # each label's closure
    cases: Annotated[dict[Name, StudyCase], Field(min_length=1)]
    seeds: Seeds = Field(default=[0])
    interpolate_between: tuple[Name, Name] | None = None
    time: TimeSettings
    solver: SolverSettings = SolverSettings()
    output: OutputSettings = OutputSettings()

    @model_validator(mode="after")
    def _check_cases(self) -> Self:
        for name, case in self.cases.items():
            if name in self.models:
                raise ValueError(f"cases.{name}: a model has the same name")
            if case.re_tau is not None and self.interpolate_between is None:
                raise ValueError(f"interpolate_between: missing, and cases.{name} needs it")
            if unknown := [label for label in case.models or () if label not in self.models]:
                raise ValueError(f"cases.{name}.models: {unknown[0]!r} is not one of {', '.join(self.models)}")
        return self

    @classmethod
    def anchor_paths(cls, table: Table, folder: Path) -> None:
        def anchored(value: object, names: Sequence[str]) -> object:
            is_path = isinstance(value, str) and value and value not in names
            return str(folder / Path(str(value)).expanduser()) if is_path else value

        if isinstance(models := table.get("models"), dict):
            table["models"] = {label: anchored(closure, NAMES) for label, closure in models.items()}
        if isinstance(ends := table.get("interpolate_between"), list):
            table["interpolate_between"] = [anchored(end, list(KNOWN_FLOWS)) for end in ends]
        for case in cases.values() if isinstance(cases := table.get("cases"), dict) else ():
            if isinstance(case, dict) and "reference" in case:
                case["reference"] = anchored(case["reference"], list(KNOWN_FLOWS))


def load_study(name_or_path: str | Path, overrides: Sequence[str] = ()) -> Study:
    """A study file or a shipped study, with each `KEY=VALUE` of `overrides` applied."""
    return load_settings(Study, name_or_path, overrides, STUDIES)
