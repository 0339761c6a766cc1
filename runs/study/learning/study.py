"""What a learning study supplies: its keys, its data, its models, their training and its figures."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from matplotlib.figure import Figure
from pydantic import Field

from eddywall.closure.checked import Positive
from eddywall.runs.settings import Section, Table
from eddywall.runs.study.plan import file_name
from eddywall.runs.study.schema import Seeds

FORMAT_VERSION = 1  # of the folders under data/ and runs/

type Scores = dict[str, float]
type Stopped = Callable[[], bool]


@dataclass(frozen=True)
class DataSet:
    name: str
    settings: Table  # all that the data depend on, as JSON

    def folder(self, out: Path) -> Path:
        return out / "data" / f"{file_name(self.name)}-{_digest(self.settings)}"


@dataclass(frozen=True)
class Entry:
    """One row of the results: a model on a data set."""

    model: str
    data: DataSet
    settings: Table  # all else that the scores depend on, but for the seed and the learning rate, as JSON
    labels: Table = field(default_factory=dict)  # further fields of the row, such as a depth
    seeds: list[int] | None = None  # by default the study's
    is_learned: bool = True  # if not, it is scored once, with no search

    def __str__(self) -> str:
        return ", ".join([self.data.name, self.model, *(f"{key} {value}" for key, value in self.labels.items())])


@dataclass(frozen=True)
class Trial:
    """One training. Its folder is named after all that it depends on, so changed settings never meet old results."""

    entry: Entry
    out: Path
    seed: int
    learning_rate: float
    search_share: float | None = None  # a trial of the search trains for this share of the time, and sees no test data

    def __str__(self) -> str:
        purpose = f"seed {self.seed}" if self.search_share is None else f"trying learning rate {self.learning_rate:g}"
        return f"{self.entry}, {purpose}" if self.entry.is_learned else str(self.entry)

    @property
    def settings(self) -> Table:
        own = {"seed": self.seed, "learning_rate": self.learning_rate, "search_share": self.search_share}
        return {"data": self.entry.data.settings, "model": self.entry.settings} | own

    @property
    def data_folder(self) -> Path:
        return self.entry.data.folder(self.out)

    @property
    def folder(self) -> Path:
        name = f"seed-{self.seed}" if self.search_share is None else "search"
        parent = self.out / "runs" / file_name(self.entry.data.name) / file_name(self.entry.model)
        return parent / f"{name}-{_digest(self.settings)}"

    def shortened(self, length: int) -> int:
        """How many of a full training's epochs or steps this trial takes."""
        return length if self.search_share is None else max(1, round(self.search_share * length))


@dataclass(frozen=True)
class Result:
    """An entry's row of results.json, and its finished trials."""

    entry: Entry
    row: dict[str, Any]
    trials: list[Trial]


class Search(Section):
    """Each model trains briefly at each rate, and keeps the one with the least validation error."""

    learning_rates: Annotated[list[Positive], Field(min_length=1)]
    share: Annotated[Positive, Field(le=1)] = 0.2


class LearningStudy(Section):
    """A subclass adds its keys. `generate` and `train` may run in other processes."""

    DESCRIPTION: ClassVar[str]  # for results.md: what the scores mean

    study: str
    seeds: Seeds = Field(default=[0, 1, 2])
    device: Literal["auto", "cpu", "cuda"] = "auto"
    search: Search

    @abstractmethod
    def entries(self) -> list[Entry]:
        """The rows, in order."""

    @abstractmethod
    def generate(self, data: DataSet, folder: Path, stopped: Stopped) -> Scores | None:
        """Write a data set into `folder`, and return facts about it for results.md, or None if `stopped`."""

    @abstractmethod
    def train(self, trial: Trial, stopped: Stopped) -> Scores | None:
        """Train in `trial.folder`, from its checkpoint if it has one. None if `stopped`.

        A trial of the search returns `validation_error`; any other `parameters`, `error` and what else it likes.
        A FloatingPointError, or an error that is not finite, counts as divergence.
        """

    @abstractmethod
    def figures(self, results: list[Result]) -> Iterator[tuple[str, Figure]]:
        """Named figures of `results`, which have an error. Any entry may be missing."""


def _digest(settings: Table) -> str:
    return hashlib.sha256(json.dumps([FORMAT_VERSION, settings], sort_keys=True).encode()).hexdigest()[:10]
