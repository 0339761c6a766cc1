"""Read and assess the runs of a report."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from eddywall.postprocess.assessment import Assessment, assess, find_reference
from eddywall.postprocess.ensemble import member_folders, predictive_interval
from eddywall.postprocess.references.reference import ReferenceFlow
from eddywall.postprocess.sampling import Estimate
from eddywall.postprocess.statistics import STATISTICS_FILE, Statistics, StatisticsError, pool, read_statistics
from eddywall.postprocess.wall_units import WallUnits


@dataclass(frozen=True)
class Run:
    """A run's folder, what it measured, and how that compares."""

    name: str
    folder: Path
    statistics: Statistics
    assessment: Assessment
    members: list[Run] = field(default_factory=list)  # of its ensemble: none, or at least two

    def in_wall_units(self) -> WallUnits:
        """The whole average, in the reference's wall units if the run is scored against it, else in its own."""
        reference = self.assessment.reference if self.assessment.scores else None
        return WallUnits(self.statistics, pool(self.statistics.batches), reference)

    def intervals(self) -> dict[str, list[float]]:
        """The ensemble's predictive intervals of the flow's figures, and of the error in skin friction."""
        figures = [member.assessment.flow | _signed_score(member.assessment) for member in self.members]
        return {
            name: predictive_interval([each[name].value for each in figures]).tolist()
            for name in (figures[0] if figures else ())
            if all(name in each for each in figures)
        }


def load_runs(folders: Sequence[str | Path], reference: str | Path | None = None) -> list[Run]:
    """Assess each run against `reference`, or against the known flow nearest to it."""
    if not folders:
        raise ValueError("a report needs at least one run folder")
    flow = None if reference is None else find_reference(reference)
    # Links are left unresolved, so that a run keeps the name it was given.
    paths = list(dict.fromkeys(Path(os.path.normpath(Path(folder).absolute())) for folder in folders))
    return [_with_members(_load_run(name, path, flow)) for name, path in zip(_names(paths), paths, strict=True)]


def _signed_score(assessment: Assessment) -> dict[str, Estimate]:
    return {"skin_friction_error": assessment.scores["skin_friction"]} if assessment.scores else {}


def _with_members(run: Run) -> Run:
    """Members count once they have come as far as the run itself. What is wrong with one's average is noted."""
    folders = member_folders(run.folder)
    wanted = max(len(folders), json.loads(run.statistics.provenance.case).get("closure", {}).get("members") or 0)
    if not wanted or not run.statistics.batches:
        return run
    begun = [folder for folder in folders if (folder / STATISTICS_FILE).is_file()]
    found = [_load_run(folder.name, folder, run.assessment.reference) for folder in begun]
    members = [member for member in found if _progress(member) == _progress(run)]
    notes = [f"Only {len(members)} of the ensemble's {wanted} members have ended."] * (len(members) < wanted)
    notes += [
        f"Member {each.name}: {note}"
        for each in members
        for note in each.assessment.notes
        if note not in {*run.assessment.notes, *each.statistics.provenance.warnings}
    ]
    assessment = replace(run.assessment, notes=[*run.assessment.notes, *notes])
    return replace(run, assessment=assessment, members=members if len(members) > 1 else [])


def _progress(run: Run) -> tuple[str | None, list[float]]:
    return run.statistics.provenance.closure_sha256, run.statistics.history.time[-1:].tolist()


def _names(folders: list[Path]) -> list[str]:
    """The folders' names, or as much of their paths as tells them apart."""
    names = [folder.name for folder in folders]
    if len(set(names)) == len(names):
        return names
    common = os.path.commonpath([folder.parent for folder in folders])
    return [str(folder.relative_to(common)) for folder in folders]


def _load_run(name: str, folder: Path, reference: ReferenceFlow | None) -> Run:
    path = folder / STATISTICS_FILE
    if not path.is_file():
        cause = f"it has no {STATISTICS_FILE}" if folder.is_dir() else "there is no such folder"
        raise FileNotFoundError(f"{folder} is not a run's folder: {cause}")
    statistics = read_statistics(path)
    try:
        return Run(name, folder, statistics, assess(statistics, reference))
    except StatisticsError as error:
        raise StatisticsError(f"{path}: {error}") from error
