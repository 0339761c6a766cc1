"""The keys of a recipe for a state corrector."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Literal

import torch
from pydantic import Field

from eddywall.closure.checked import Count, Natural, Positive
from eddywall.closure.corrector.bare_solver import Discretisation
from eddywall.closure.corrector.design import Design
from eddywall.closure.corrector.series import Series
from eddywall.closure.training.data_set import Description, open_data_set
from eddywall.runs import RECIPES
from eddywall.runs.schema import Modes
from eddywall.runs.settings import Section, Table, blaming
from eddywall.runs.training.operator_recipe import OperatorTraining
from eddywall.runs.walls import FEWEST_FLUID_CELLS


class DataSettings(Section):
    file: Annotated[str, Field(min_length=1)]
    modes: Modes
    solid_cells: Count = 2
    stride: Count = 1


class SolverSettings(Section):
    scheme: Literal["runge-kutta", "euler"] = "runge-kutta"
    substeps: Annotated[Count, Field(le=1000)] = 4


class CorrectorTraining(OperatorTraining):
    steps: Count = 1000
    batch_size: Count = 4
    learning_rate: Positive = 0.02
    window: Count = 4
    lead_in: Natural = 12


class AssessmentSettings(Section):
    horizon: Count = 100
    starts: Count = 16
    members: Annotated[int, Field(ge=2, strict=True)] = 4
    flow_throughs: Positive = 10.0


class CorrectorRecipe(Section):
    role: Literal["corrector"]
    data: DataSettings
    solver: SolverSettings = SolverSettings()
    model: Design = Design()
    training: CorrectorTraining = CorrectorTraining()
    assessment: AssessmentSettings = AssessmentSettings()

    @classmethod
    def anchor_paths(cls, table: Table, folder: Path) -> None:
        match table:
            case {"data": {"file": str(file)}} if file and folder != RECIPES:
                table["data"]["file"] = str(folder / Path(file).expanduser())

    @contextmanager
    def series(self, device: torch.device) -> Iterator[Series]:
        """The data, once it is known that they are enough for all that the recipe asks."""
        if self.training.window > self.assessment.horizon:
            raise ValueError(f"assessment.horizon: must be at least training.window = {self.training.window}")
        with ExitStack() as held:
            with blaming("data.file"):
                data = held.enter_context(open_data_set(Path(self.data.file).expanduser()))
            series = Series(data, self._discretisation(data.description), device)
            with blaming("training.lead_in and training.window"):
                series.starts("train", self.training.lead_in + self.training.window)
            with blaming("assessment.horizon"):
                series.starts("validation", self.assessment.horizon)
            yield series

    def _discretisation(self, stored: Description) -> Discretisation:
        (nx, ny, nz), solid_cells = self.data.modes, self.data.solid_cells
        if nx > stored.modes[0] or nz > stored.modes[2]:
            raise ValueError(f"data.modes: nx and nz may be at most the data's {list(stored.modes[::2])}")
        if ny - 2 * solid_cells < FEWEST_FLUID_CELLS:
            raise ValueError(f"data.solid_cells: {solid_cells} beyond each wall leave too few of {ny} for the fluid")
        if any(kept > most for kept, most in zip(self.model.modes or (), self.data.modes, strict=False)):
            raise ValueError(f"model.modes: may be at most data.modes = {list(self.data.modes)}")
        return Discretisation(
            modes=self.data.modes,
            box=stored.box,
            solid_cells=solid_cells,
            viscosity=stored.viscosity,
            frame_velocity=stored.frame_velocity,
            dt=self.data.stride * stored.interval,
            **self.solver.model_dump(),
        )
