"""The keys of a case file. Lengths are in half-heights, and velocities in the bulk velocity."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from eddywall.closure.catalogue import NAMES
from eddywall.runs import CASES
from eddywall.runs.settings import Natural, NonNegative, Positive, Section, Table, load_settings
from eddywall.solver.flow import Flow
from eddywall.solver.stability import DEFAULT_CFL

MOST_STEPS = 1e9


def _list_of(*names: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if not isinstance(value, list | tuple) or len(value) != len(names):
            raise ValueError(f"should be [{', '.join(names)}], not {value!r}")
        return value

    return BeforeValidator(check)


def check_modes(modes: tuple[int, int, int]) -> tuple[int, int, int]:
    nx, ny, nz = modes
    if nx % 2 or nz % 2 or min(nx, nz) < 4 or ny < 8:
        raise ValueError(f"nx and nz must be even and at least 4, and ny at least 8, not {list(modes)}")
    return modes


# Far beyond any real flow, and well within float32.
Reynolds = Annotated[float, Field(ge=1e-3, le=1e9, strict=True)]
Length = Annotated[float, Field(ge=1e-3, le=1e6, strict=True)]
Box = Annotated[tuple[Length, Length], _list_of("Lx", "Lz")]
Modes = Annotated[tuple[Natural, Natural, Natural], _list_of("nx", "ny", "nz"), AfterValidator(check_modes)]


class FlowSettings(Section):
    re_bulk: Reynolds | None = None
    re_tau: Reynolds | None = None
    box: Box

    @model_validator(mode="after")
    def _check_drive(self) -> Self:
        if (self.re_bulk is None) == (self.re_tau is None):
            raise ValueError(
                "give either flow.re_bulk (constant flow rate) or flow.re_tau (constant pressure gradient)"
            )
        return self

    def build(self) -> Flow:
        if self.re_tau is not None:
            return Flow.at_friction_reynolds(self.re_tau)
        assert self.re_bulk is not None
        return Flow(viscosity=1 / self.re_bulk)


class GridSettings(Section):
    modes: Modes


class SolverSettings(Section):
    backend: Literal["torch", "dedalus"] = "torch"
    precision: Literal["float32", "float64"] = "float32"
    device: Literal["auto", "cpu", "cuda"] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _dedalus_is_double(cls, table: Any) -> Any:
        if not isinstance(table, dict) or table.get("backend") != "dedalus":
            return table
        if table.get("precision") == "float32":
            raise ValueError("the dedalus back end needs solver.precision = float64")
        return {"precision": "float64", **table}


class ClosureSettings(Section):
    model: Annotated[str, Field(min_length=1)] = "none"


class TimeSettings(Section):
    end: Positive
    average_from: NonNegative | None = None
    dt: Positive | None = None
    cfl: Annotated[float, Field(ge=0.01, strict=True)] = DEFAULT_CFL
    wall_clock_limit: Positive | None = None

    @model_validator(mode="after")
    def _check_progress(self) -> Self:
        if self.dt is not None and self.end / self.dt > MOST_STEPS:
            raise ValueError(f"time.dt is too small: time.end would be more than {MOST_STEPS:.0e} steps away")
        return self


class OutputSettings(Section):
    checkpoint_every: Positive = 50.0
    snapshot_every: Positive | None = None
    snapshot_modes: Annotated[tuple[Natural, Natural], _list_of("nx", "nz")] | None = None


class Case(Section):
    ALTERNATIVES: ClassVar[dict[str, str]] = {
        "flow.re_tau": "flow.re_bulk",
        "flow.re_bulk": "flow.re_tau",
        "time.cfl": "time.dt",
    }

    flow: FlowSettings
    grid: GridSettings
    solver: SolverSettings = SolverSettings()
    closure: ClosureSettings = ClosureSettings()
    time: TimeSettings
    output: OutputSettings = OutputSettings()
    seed: Natural = 0

    @model_validator(mode="before")
    @classmethod
    def _open_tables(cls, table: Any) -> Any:
        """Let an absent table be reported by the keys that it lacks."""
        return {"flow": {}, "grid": {}, "time": {}, **table} if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _check_snapshots(self) -> Self:
        interval, modes, (nx, _, nz) = self.output.snapshot_every, self.output.snapshot_modes, self.grid.modes
        if interval is not None and self.time.end / interval > MOST_STEPS:
            raise ValueError(f"output.snapshot_every: time.end would be more than {MOST_STEPS:.0e} snapshots away")
        if modes is not None and interval is None:
            raise ValueError("output.snapshot_every: missing, and output.snapshot_modes needs it")
        if modes is not None and not (modes[0] in range(4, nx + 1, 2) and modes[1] in range(4, nz + 1, 2)):
            raise ValueError(
                f"output.snapshot_modes: must be even, at least 4 and at most the grid's {[nx, nz]}, not {list(modes)}"
            )
        return self

    @classmethod
    def anchor_paths(cls, table: Table, folder: Path) -> None:
        match table:
            case {"closure": {"model": str(model)}} if model and model not in NAMES:
                table["closure"]["model"] = str(folder / Path(model).expanduser())

    @property
    def average_from(self) -> float:
        return self.time.end / 2 if self.time.average_from is None else self.time.average_from

    def averaged_from(self, start: float) -> Self:
        return self.model_copy(update={"time": self.time.model_copy(update={"average_from": start})})


def load_case(name_or_path: str | Path, overrides: Sequence[str] = ()) -> Case:
    """A case file or a shipped case, with each `KEY=VALUE` of `overrides` applied."""
    return load_settings(Case, name_or_path, overrides, CASES)
