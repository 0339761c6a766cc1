"""The keys of a case file. Lengths are in half-heights, and velocities in the bulk velocity."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from eddywall.closure.catalogue import NAMES
from eddywall.closure.checked import Natural, NonNegative, Positive
from eddywall.runs import CASES
from eddywall.runs.settings import Section, Table, load_settings
from eddywall.runs.walls import ARRAY_SUFFIX, WallSettings
from eddywall.solver.axis import Axis, ChebyshevAxis
from eddywall.solver.flow import Flow
from eddywall.solver.stability import DAMPING_LIMIT, DEFAULT_CFL
from eddywall.solver.time_scheme import SPALART_MOSER_ROGERS, Scheme, euler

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


class SchemeSettings(Section):
    """The keys that choose the discrete equations. Recipes have them too."""

    backend: Literal["torch", "dedalus", "penalized"] = "torch"
    scheme: Literal["runge-kutta", "euler"] = "runge-kutta"
    substeps: Annotated[int, Field(ge=1, le=1000, strict=True)] = 16

    @model_validator(mode="after")
    def _check_scheme(self) -> Self:
        if self.scheme == "euler" and self.backend != "penalized":
            raise ValueError("solver.scheme = euler needs solver.backend = penalized")
        return self

    def time_scheme(self) -> Scheme:
        return euler(self.substeps) if self.scheme == "euler" else SPALART_MOSER_ROGERS

    def check_walls(self, walls: WallSettings) -> None:
        if self.backend != "penalized" and (given := walls.model_dump(exclude_none=True)):
            raise ValueError(f"walls.{min(given)}: needs solver.backend = penalized")


class SolverSettings(SchemeSettings):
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
    members: Annotated[int, Field(ge=2, le=10000, strict=True)] | None = None
    draw: Annotated[int, Field(ge=1, lt=2**63, strict=True)] | None = None

    @model_validator(mode="after")
    def _check_ensemble(self) -> Self:
        if self.members and self.draw:
            raise ValueError("give either closure.members for an ensemble, or closure.draw for one of its members")
        return self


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
    walls: WallSettings = WallSettings()
    closure: ClosureSettings = ClosureSettings()
    time: TimeSettings
    output: OutputSettings = OutputSettings()
    seed: Natural = 0
    start_from: Annotated[str, Field(min_length=1)] | None = None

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

    @model_validator(mode="after")
    def _check_walls(self) -> Self:
        self.solver.check_walls(self.walls)
        if self.solver.backend != "penalized":
            return self
        if (self.time.dt or 0) > DAMPING_LIMIT * (eta := self.walls.layout(self.grid.modes[1])[1]):
            raise ValueError(f"time.dt: the walls are stable only up to {DAMPING_LIMIT} times walls.eta = {eta:.3g}")
        return self

    def build_flow(self) -> Flow:
        """A grid that holds obstacles stands still."""
        return self.flow.build() if self.walls.mask is None else replace(self.flow.build(), frame_velocity=0.0)

    def axis(self) -> Axis:
        ny, viscosity = self.grid.modes[1], float(self.flow.build().viscosity)
        return self.walls.axis(ny, viscosity) if self.solver.backend == "penalized" else ChebyshevAxis(ny)

    @classmethod
    def anchor_paths(cls, table: Table, folder: Path) -> None:
        match table:
            case {"start_from": str(run)} if run:
                table["start_from"] = str(folder / Path(run).expanduser())
        match table:
            case {"walls": {"mask": str(mask)}} if mask.endswith(ARRAY_SUFFIX):
                table["walls"]["mask"] = str(folder / Path(mask).expanduser())
        match table:
            case {"closure": {"model": str(model)}} if model and model not in NAMES:
                table["closure"]["model"] = str(folder / Path(model).expanduser())

    @property
    def average_from(self) -> float:
        return self.time.end / 2 if self.time.average_from is None else self.time.average_from

    def with_closure(self, **keys: Any) -> Self:
        return self.model_copy(update={"closure": self.closure.model_copy(update=keys)})

    def averaged_from(self, start: float) -> Self:
        return self.model_copy(update={"time": self.time.model_copy(update={"average_from": start})})


def load_case(name_or_path: str | Path, overrides: Sequence[str] = ()) -> Case:
    """A case file or a shipped case, with each `KEY=VALUE` of `overrides` applied."""
    return load_settings(Case, name_or_path, overrides, CASES)
