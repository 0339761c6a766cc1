"""Read and assess the runs of a report."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from eddywall.postprocess.assessment import Assessment, assess, find_reference
from eddywall.postprocess.references.reference import ReferenceFlow
from eddywall.postprocess.statistics import STATISTICS_FILE, Statistics, StatisticsError, pool, read_statistics
from eddywall.postprocess.wall_units import WallUnits


@dataclass(frozen=True)
class Run:
    """A run's folder, what it measured, and how that compares."""

    name: str
    folder: Path
    statistics: Statistics
    assessment: Assessment

    def in_wall_units(self) -> WallUnits:
        """The whole average, in the reference's wall units if the run is scored against it, else in its own."""
        reference = self.assessment.reference if self.assessment.scores else None
        return WallUnits(self.statistics, pool(self.statistics.batches), reference)


def load_runs(folders: Sequence[str | Path], reference: str | Path | None = None) -> list[Run]:
    """Assess each run against `reference`, or against the known flow nearest to it."""
    if not folders:
        raise ValueError("a report needs at least one run folder")
    flow = None if reference is None else find_reference(reference)
    # Links are left unresolved, so that a run keeps the name it was given.
    paths = list(dict.fromkeys(Path(os.path.normpath(Path(folder).absolute())) for folder in folders))
    return [_load_run(name, path, flow) for name, path in zip(_names(paths), paths, strict=True)]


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
