"""`eddywall data filter`: a run's snapshots in, a training set on an LES grid out."""

import json
import math
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

from eddywall.closure.training.data_set import PARTS, Description
from eddywall.closure.training.filtering import LesFilter
from eddywall.runs.data_sets import check_les_modes, publish, split_by_time
from eddywall.runs.driver.fields import SavedField, open_field
from eddywall.runs.driver.snapshots import saved_snapshots
from eddywall.runs.new_output import new_output
from eddywall.runs.schema import Case
from eddywall.solver.grid import Grid


def filter_snapshots(
    run: Path, modes: tuple[int, int, int], out: Path, *, validation: float, gap: float, say: Callable[[str], None]
) -> None:
    """The last `validation` share of the snapshots is kept apart, at least `gap` in time after the training part."""
    snapshots = _series(run)
    case = Case.model_validate(snapshots[-1].case)
    check_les_modes(modes, snapshots[0].modes, "that the snapshots hold")
    parts = split_by_time({number: each.time for number, each in enumerate(snapshots)}, validation, gap)
    kept = [snapshots[number] for part in PARTS for number in parts[part]]
    times = {part: [snapshots[number].time for number in parts[part]] for part in PARTS}
    with new_output(out, say):
        description, grid = _describe(case, kept, modes), Grid(modes, case.flow.box)
        les_filter = LesFilter(grid, case.grid.modes[1])
        say(publish(out, description, times, (les_filter(each.velocity(grid)) for each in kept)))


def _series(run: Path) -> list[SavedField]:
    snapshots = [open_field(folder) for folder in saved_snapshots(run)]
    if not snapshots:
        raise FileNotFoundError(f"{run} holds no snapshots: run a case that sets output.snapshot_every")
    first = snapshots[0]
    if first.case["flow"]["re_bulk"] is None:
        raise ValueError(f"{run} is driven by flow.re_tau, but training data need the fixed flow rate of flow.re_bulk")
    if first.case["solver"]["backend"] == "penalized":
        raise ValueError(f"{run} is a penalized run, but the filter takes only fields on the Chebyshev grid")
    for number, snapshot in enumerate(snapshots):
        if any(snapshot.case[key] != first.case[key] for key in ("flow", "grid", "seed")):
            raise ValueError(f"{snapshot.folder} is not from the same run as {first.folder}")
        if not math.isclose(snapshot.time, first.time + number * first.case["output"]["snapshot_every"]):
            raise ValueError(f"a snapshot is missing before {snapshot.folder}")
    return snapshots


def _describe(case: Case, snapshots: Sequence[SavedField], modes: tuple[int, int, int]) -> Description:
    viscosity, source = float(case.flow.build().viscosity), case.model_dump(mode="json", exclude_none=True)
    source["closure"]["model"] = Path(case.closure.model).name
    if case.start_from is not None:
        source["start_from"] = Path(case.start_from).name
    assert case.output.snapshot_every is not None
    return Description(
        modes=modes,
        box=case.flow.box,
        viscosity=viscosity,
        re_tau=math.sqrt(abs(_mean_wall_slope(case, snapshots)) / viscosity),
        frame_velocity=snapshots[0].frame_velocity,
        interval=case.output.snapshot_every,
        provenance=json.dumps({"eddywall_version": version("eddywall"), "case": source}),
    )


def _mean_wall_slope(case: Case, snapshots: Sequence[SavedField]) -> float:
    """Before filtering. It reads only the columns of kx = 0."""
    grid = Grid((2, case.grid.modes[1], 2), case.flow.box)
    return fmean(float(grid.wall_slope(grid.plane_mean(each.velocity(grid)[0]))) for each in snapshots)
