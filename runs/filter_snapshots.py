"""`eddywall data filter`: a run's snapshots in, a training set on an LES grid out."""

import json
import math
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

from eddywall.closure.training.data_set import PARTS, Description, Part, write_data_set
from eddywall.closure.training.filtering import LesFilter
from eddywall.runs.driver.checkpoints import read_velocity
from eddywall.runs.driver.folder import flush, locked_file
from eddywall.runs.driver.snapshots import Snapshot, read_snapshot, saved_snapshots
from eddywall.runs.schema import Case, check_modes
from eddywall.solver.grid import Grid

FEWEST_FRAMES = 2  # in each part


def filter_snapshots(
    run: Path, modes: tuple[int, int, int], out: Path, *, validation: float, gap: float, say: Callable[[str], None]
) -> None:
    """The last `validation` share of the snapshots is kept apart, at least `gap` in time after the training part."""
    snapshots = _series(run)
    case = Case.model_validate(snapshots[-1].case)
    _check_modes(modes, snapshots[0].modes)
    parts = _split(snapshots, validation, gap)
    kept = [snapshot for part in PARTS for snapshot in parts[part]]
    with locked_file(out, say):
        if out.exists():
            raise ValueError(f"--out: {out} exists; remove it, or name another file")
        description, grid = _describe(case, kept, modes), Grid(modes, case.flow.box)
        les_filter = LesFilter(grid, case.grid.modes[1])
        frames = (les_filter(read_velocity(snapshot.folder, grid)) for snapshot in kept)
        partial = out.with_name(f".{out.name}.partial")
        try:
            write_data_set(partial, description, {part: [each.time for each in parts[part]] for part in PARTS}, frames)
            flush(partial)
            partial.replace(out)
        finally:
            partial.unlink(missing_ok=True)
    counts = " and ".join(f"{len(parts[part])} {part}" for part in PARTS)
    say(f"{out} holds {counts} frames at Re_tau {description.re_tau:.0f}")


def _series(run: Path) -> list[Snapshot]:
    snapshots = [read_snapshot(folder) for folder in saved_snapshots(run)]
    if not snapshots:
        raise FileNotFoundError(f"{run} holds no snapshots: run a case that sets output.snapshot_every")
    first = snapshots[0]
    if first.case["flow"]["re_bulk"] is None:
        raise ValueError(f"{run} is driven by flow.re_tau, but training data need the fixed flow rate of flow.re_bulk")
    for number, snapshot in enumerate(snapshots):
        if any(snapshot.case[key] != first.case[key] for key in ("flow", "grid", "seed")):
            raise ValueError(f"{snapshot.folder} is not from the same run as {first.folder}")
        if not math.isclose(snapshot.time, first.time + number * first.case["output"]["snapshot_every"]):
            raise ValueError(f"a snapshot is missing before {snapshot.folder}")
    return snapshots


def _check_modes(modes: tuple[int, int, int], stored: tuple[int, int, int]) -> None:
    try:
        check_modes(modes)
    except ValueError as error:
        raise ValueError(f"--modes: {error}") from None
    if any(wanted > most for wanted, most in zip(modes, stored, strict=True)):
        raise ValueError(f"--modes: {list(modes)} is more than the {list(stored)} that the snapshots hold")


def _split(snapshots: list[Snapshot], validation: float, gap: float) -> dict[Part, list[Snapshot]]:
    if not 0 < validation < 1:
        raise ValueError(f"--validation: should be a share between 0 and 1, not {validation:g}")
    if not gap >= 0:
        raise ValueError(f"--gap: should be a time of 0 or more, not {gap:g}")
    first_later = len(snapshots) - round(validation * len(snapshots))
    later = snapshots[first_later:]
    earlier = [each for each in snapshots[:first_later] if later and later[0].time - each.time >= gap * (1 - 1e-9)]
    if min(len(earlier), len(later)) < FEWEST_FRAMES:
        raise ValueError(
            f"{len(snapshots)} snapshots leave fewer than {FEWEST_FRAMES} frames in a part with "
            f"--validation {validation:g} and --gap {gap:g}: change those, or extend the run"
        )
    return {"train": earlier, "validation": later}


def _describe(case: Case, snapshots: Sequence[Snapshot], modes: tuple[int, int, int]) -> Description:
    viscosity, source = float(case.flow.build().viscosity), case.model_dump(mode="json", exclude_none=True)
    source["closure"]["model"] = Path(case.closure.model).name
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


def _mean_wall_slope(case: Case, snapshots: Sequence[Snapshot]) -> float:
    """Before filtering. It reads only the columns of kx = 0."""
    grid = Grid((2, case.grid.modes[1], 2), case.flow.box)
    return fmean(float(grid.wall_slope(grid.plane_mean(read_velocity(each.folder, grid)[0]))) for each in snapshots)
