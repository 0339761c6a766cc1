"""The keys of a recipe for an operator between a user's arrays."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field
from torch import Tensor

from eddywall.closure.checked import Positive
from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.arrays import as_mask, as_pairs
from eddywall.closure.operators.fitting import VALIDATION_SHARE
from eddywall.closure.operators.schedule import Schedule
from eddywall.closure.operators.supervised import Pairs
from eddywall.closure.operators.symmetries import Symmetries
from eddywall.runs.settings import Section, Table
from eddywall.runs.training.array_files import read_array


class DataSettings(Section):
    folder: str = "."
    train: str
    test: tuple[str, ...] = ()
    inputs: str = "inputs"
    outputs: str = "outputs"
    mask: str | None = None
    extension_order: Literal[1, 2] = 1
    validation_share: Annotated[float, Field(gt=0, lt=1, strict=True)] = VALIDATION_SHARE

    def read_mask(self, dimensions: int) -> Tensor | None:
        if self.mask is None:
            return None
        return as_mask(f"data.mask ({self.mask!r} in {self.train})", self._read("mask", self.train), dimensions)

    def read_pairs(self, file: str, dimensions: int, mask: Tensor | None) -> Pairs:
        names = f"data.inputs ({self.inputs!r} in {file})", f"data.outputs ({self.outputs!r} in {file})"
        return as_pairs(names, self._read("inputs", file), self._read("outputs", file), dimensions, mask)

    def _read(self, key: str, file: str) -> Any:
        path = Path(self.folder).expanduser() / Path(file).expanduser()
        if not path.is_file():
            source = "train" if file == self.train else "test"
            raise ValueError(f"data.{source}: {path} is not a file; names start from data.folder")
        try:
            return read_array(path, getattr(self, key))
        except ValueError as error:
            raise ValueError(f"data.{key}: {error}") from error


class OperatorTraining(Schedule):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    wall_clock_limit: Positive | None = None

    @property
    def schedule(self) -> Schedule:
        return Schedule(**self.model_dump(include=set(Schedule.model_fields)))


class OperatorRecipe(Section):
    role: Literal["operator"]
    data: DataSettings
    symmetries: Symmetries = Symmetries()
    model: Architecture
    training: OperatorTraining = OperatorTraining()

    @classmethod
    def anchor_paths(cls, table: Table, folder: Path) -> None:
        if isinstance(data := table.get("data"), dict) and isinstance(named := data.get("folder", "."), str):
            data["folder"] = str(folder / Path(named).expanduser())
