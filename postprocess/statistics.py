"""What a run measures, and the file `statistics.h5` that holds it.

Lengths are in half-heights h and velocities in the run's outer units, in the frame of the walls.
Each array is annotated with the names of its axes, which become its coordinates in the file.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

import h5py
import numpy as np

from eddywall.postprocess.files import replacing
from eddywall.postprocess.hdf5 import new_file

FORMAT = "eddywall-statistics"
FORMAT_VERSION = 1
STATISTICS_FILE = "statistics.h5"

VELOCITY_COMPONENTS = ("u", "v", "w")
STRESS_COMPONENTS = ("xx", "yy", "zz", "xy", "xz", "yz")


class StatisticsError(ValueError):
    """The statistics are inconsistent, or their file cannot be read."""


@dataclass(frozen=True, kw_only=True)
class Averages:
    """One average over x, z and a span of time.

    Fluctuations of u are taken about this average's own `mean_u`; the means of v and w are zero by symmetry.
    The subgrid stress is tau_ij = bar(u_i u_j) - bar(u_i) bar(u_j), in the order of `STRESS_COMPONENTS`.
    `wall_shear_stress` is the viscous plus the modelled stress, averaged over both walls.
    Spectra are one-sided energy per mode: their sum over k, k = 0 included, is the variance.
    """

    duration: float
    bulk_velocity: float
    wall_shear_stress: float
    mean_u: Annotated[np.ndarray, "y"]
    mean_shear: Annotated[np.ndarray, "y"]
    uu: Annotated[np.ndarray, "y"]
    vv: Annotated[np.ndarray, "y"]
    ww: Annotated[np.ndarray, "y"]
    uv: Annotated[np.ndarray, "y"]
    subgrid_stress: Annotated[np.ndarray, "stress_component", "y"]
    spectrum_x: Annotated[np.ndarray, "component", "y", "kx"]
    spectrum_z: Annotated[np.ndarray, "component", "y", "kz"]

    @property
    def variances(self) -> np.ndarray:
        """uu, vv and ww as one array [3, y]."""
        return np.stack([self.uu, self.vv, self.ww])


def pool(batches: Sequence[Averages]) -> Averages:
    """Merge batches into the average that one long batch would have given.

    With weights w_b proportional to the durations, uu = sum_b w_b (uu_b + (U_b - U)^2). The second term
    is uniform in x and z, so it also goes to k = 0 in both spectra of u.
    """
    if not batches:
        raise StatisticsError("there is no average: the run ended before averaging began")
    durations = [batch.duration for batch in batches]
    pooled: dict[str, Any] = {
        name: np.average(values, axis=0, weights=durations) for name, values in _stack(batches).items()
    }
    spread = np.average([(batch.mean_u - pooled["mean_u"]) ** 2 for batch in batches], axis=0, weights=durations)
    pooled["uu"] += spread
    pooled["spectrum_x"][0, :, 0] += spread
    pooled["spectrum_z"][0, :, 0] += spread
    pooled["duration"] = float(sum(durations))
    return Averages(**pooled)


def _stack(batches: Sequence[Averages]) -> dict[str, np.ndarray]:
    """Each field of the batches, in float64, with the batch as its first axis."""
    return {item.name: np.array([getattr(batch, item.name) for batch in batches], float) for item in fields(Averages)}


@dataclass(frozen=True, kw_only=True)
class History:
    """Instantaneous values from the start of the run."""

    time: Annotated[np.ndarray, "time"]
    bulk_velocity: Annotated[np.ndarray, "time"]
    wall_shear_stress: Annotated[np.ndarray, "time"]
    dt: Annotated[np.ndarray, "time"]
    cfl: Annotated[np.ndarray, "time"]


@dataclass(frozen=True, kw_only=True)
class Slice:
    """The final streamwise velocity on one x-y plane, and on the x-z plane at `height` above the lower wall."""

    x: Annotated[np.ndarray, "x"]
    y: Annotated[np.ndarray, "y"]
    z: Annotated[np.ndarray, "z"]
    u_xy: Annotated[np.ndarray, "x", "y"]
    u_xz: Annotated[np.ndarray, "x", "z"]
    height: float


@dataclass(frozen=True, kw_only=True)
class Gates:
    """The weight of each expert of a closure, at the points `Statistics.y`."""

    names: list[str]
    weights: Annotated[np.ndarray, "expert", "y"]


@dataclass(frozen=True)
class FittedReference:
    """A reference that was used to train the closure or to choose its checkpoint."""

    name: str
    re_tau: float


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What made the run. `case` is the resolved case as JSON text; the report shows the `warnings`."""

    case: str
    version: str
    closure: str
    closure_sha256: str | None = None
    fitted_references: list[FittedReference] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """Everything that a run measured.

    `y` ascends from -1 to 1, walls included. `kx` and `kz` are the resolved wavenumbers 0, dk, 2 dk, ...,
    without Nyquist. `batches` are consecutive averages; there are none if the run ended before averaging began.
    """

    y: np.ndarray
    kx: np.ndarray
    kz: np.ndarray
    viscosity: float
    box: tuple[float, float]
    modes: tuple[int, int, int]
    batches: list[Averages]
    history: History
    provenance: Provenance
    slice: Slice | None = None
    gates: Gates | None = None

    def __post_init__(self) -> None:
        if np.any(np.diff(self.y) <= 0) or not np.allclose(self.y[[0, -1]], [-1, 1], rtol=0, atol=1e-12):
            raise StatisticsError("y must ascend from -1 to 1, walls included")
        for batch in self.batches:
            if not batch.duration > 0:
                raise StatisticsError(f"a batch has the duration {batch.duration}, which is not positive")
            _check_shapes(batch, _coordinates(self))
        _check_shapes(self.history, _own_coordinates(self.history))
        if self.slice is not None:
            _check_shapes(self.slice, _own_coordinates(self.slice))
        if self.gates is not None:
            _check_shapes(self.gates, {"expert": self.gates.names, "y": self.y})


def _coordinates(statistics: Statistics) -> dict[str, Any]:
    return {
        "y": statistics.y,
        "kx": statistics.kx,
        "kz": statistics.kz,
        "component": VELOCITY_COMPONENTS,
        "stress_component": STRESS_COMPONENTS,
    }


def _axes_of(record: Any) -> dict[str, tuple[str, ...]]:
    return {item.name: getattr(item.type, "__metadata__", ()) for item in fields(record)}


def _own_coordinates(record: Any) -> dict[str, np.ndarray]:
    return {name: getattr(record, name) for name, axes in _axes_of(record).items() if axes == (name,)}


def _check_shapes(record: Any, coordinates: dict[str, Any]) -> None:
    for name, axes in _axes_of(record).items():
        expected = tuple(len(coordinates[axis]) for axis in axes)
        if axes and (shape := np.shape(getattr(record, name))) != expected:
            raise StatisticsError(f"{name} has the shape {shape}, but [{', '.join(axes)}] is {expected}")


def write_statistics(path: str | Path, statistics: Statistics) -> None:
    """Write the file in one step: a reader finds the earlier version or this one, never a part of it."""
    # The 1.8 layout is the oldest whose metadata carry checksums.
    with replacing(Path(path)) as partial, new_file(partial, libver=("v108", "v110"), track_order=True) as file:
        _write_contents(file, statistics)


def _write_contents(file: h5py.File, statistics: Statistics) -> None:
    file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
    file.attrs.update(viscosity=statistics.viscosity, box=statistics.box, modes=statistics.modes)
    _write_provenance(file, statistics.provenance)
    _write_coordinates(file, _coordinates(statistics))
    if statistics.batches:
        _write_record(file, pool(statistics.batches))
        _write_batches(file.create_group("batches"), statistics)
    _write_record(file.create_group("history"), statistics.history)
    if statistics.slice is not None:
        _write_record(file.create_group("slice"), statistics.slice)
    if statistics.gates is not None:
        group = file.create_group("gates")
        _write_coordinates(group, {"expert": statistics.gates.names, "y": statistics.y})
        _write_array(group, "weights", statistics.gates.weights, ("expert", "y"))


def _write_provenance(file: h5py.File, provenance: Provenance) -> None:
    file.attrs.update(
        case=provenance.case,
        eddywall_version=provenance.version,
        closure=provenance.closure,
        fitted_references=json.dumps([asdict(reference) for reference in provenance.fitted_references]),
        warnings=json.dumps(provenance.warnings),
    )
    if provenance.closure_sha256 is not None:
        file.attrs["closure_sha256"] = provenance.closure_sha256


def _write_batches(group: h5py.Group, statistics: Statistics) -> None:
    _write_coordinates(group, {"batch": np.arange(len(statistics.batches)), **_coordinates(statistics)})
    for name, values in _stack(statistics.batches).items():
        _write_array(group, name, values, ("batch", *_axes_of(Averages)[name]))


def _write_record(group: h5py.Group, record: Any) -> None:
    """Write a dataclass: its arrays as datasets and its numbers as attributes."""
    coordinates = _own_coordinates(record)
    _write_coordinates(group, coordinates)
    for name, axes in _axes_of(record).items():
        if not axes:
            group.attrs[name] = float(getattr(record, name))
        elif name not in coordinates:
            _write_array(group, name, getattr(record, name), axes)


def _write_coordinates(group: h5py.Group, coordinates: dict[str, Any]) -> None:
    for name, values in coordinates.items():
        if np.asarray(values).dtype.kind == "U":
            group.create_dataset(name, data=list(values), dtype=h5py.string_dtype())
        else:
            _write_array(group, name, values, ())
        group[name].make_scale(name)


def _write_array(group: h5py.Group, name: str, values: np.ndarray, axes: tuple[str, ...]) -> None:
    dataset = group.create_dataset(name, data=values, fletcher32=np.size(values) > 0)
    for dimension, axis in zip(dataset.dims, axes, strict=False):
        dimension.attach_scale(group[axis])


def read_statistics(path: str | Path) -> Statistics:
    """Read a file that `write_statistics` wrote."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} does not exist")
    try:
        with h5py.File(path, "r") as file:
            _check_format(file)
            return _read_contents(file)
    except StatisticsError as error:
        raise StatisticsError(f"{path}: {error}") from error
    except (OSError, LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise StatisticsError(f"{path} is damaged or is not a statistics file: {cause}") from error


def _check_format(file: h5py.File) -> None:
    if file.attrs.get("format") != FORMAT:
        raise StatisticsError(f"not a statistics file (its attribute `format` is not {FORMAT!r})")
    if (version := file.attrs["format_version"]) > FORMAT_VERSION:
        raise StatisticsError(f"format version {version} is newer than this eddywall's ({FORMAT_VERSION}); upgrade it")


def _read_contents(file: h5py.File) -> Statistics:
    return Statistics(
        y=file["y"][()],
        kx=file["kx"][()],
        kz=file["kz"][()],
        viscosity=float(file.attrs["viscosity"]),
        box=tuple(file.attrs["box"].tolist()),
        modes=tuple(file.attrs["modes"].tolist()),
        batches=_read_batches(file["batches"]) if "duration" in file.attrs else [],
        history=_read_record(file["history"], History),
        provenance=_read_provenance(file),
        slice=_read_record(file["slice"], Slice) if "slice" in file else None,
        gates=_read_gates(file["gates"]) if "gates" in file else None,
    )


def _read_record[Record](group: h5py.Group, kind: type[Record]) -> Record:
    return kind(**{name: group[name][()] if axes else group.attrs[name] for name, axes in _axes_of(kind).items()})


def _read_batches(group: h5py.Group) -> list[Averages]:
    stacked = {name: group[name][()] for name in _axes_of(Averages)}
    return [Averages(**{name: values[batch] for name, values in stacked.items()}) for batch in group["batch"][()]]


def _read_gates(group: h5py.Group) -> Gates:
    return Gates(names=list(group["expert"].asstr()[()]), weights=group["weights"][()])


def _read_provenance(file: h5py.File) -> Provenance:
    return Provenance(
        case=file.attrs["case"],
        version=file.attrs["eddywall_version"],
        closure=file.attrs["closure"],
        closure_sha256=file.attrs.get("closure_sha256"),
        fitted_references=[FittedReference(**entry) for entry in json.loads(file.attrs["fitted_references"])],
        warnings=json.loads(file.attrs["warnings"]),
    )
