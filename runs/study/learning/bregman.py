"""Error against depth for the FNO, the residual FNO and the Bregman FNO, which differ only in their layers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import torch
from matplotlib.figure import Figure
from pydantic import Field

from eddywall.closure.checked import Count, Positive
from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.network import NeuralOperator
from eddywall.postprocess.report import style
from eddywall.runs.settings import Section
from eddywall.runs.study.learning.bregman_data import BurgersData, NavierStokesData
from eddywall.runs.study.learning.curves import draw_error_curves
from eddywall.runs.study.learning.pairs import Training, fit, read_samples
from eddywall.runs.study.learning.study import DataSet, Entry, LearningStudy, Result, Scores, Stopped, Trial
from eddywall.runs.study.schema import Seeds

LAYERS = {"fno": "fno", "residual-fno": "residual", "bregman": "bregman"}


class Problem[Data: Section](Section):
    data: Data
    modes: Count  # each way
    width: Count
    training: Training
    seeds: Seeds | None = None


class Bregman(LearningStudy):
    DESCRIPTION = "Error is the relative L2 error, averaged over the test samples."

    depths: Annotated[list[Count], Field(min_length=1)]
    activation: Literal["softplus", "sigmoid", "tanh"] = "softplus"
    sharpness: Positive = 1.0
    burgers: Problem[BurgersData]
    navier_stokes: Problem[NavierStokesData]

    def entries(self) -> list[Entry]:
        return [
            Entry(
                model=f"{family}-{depth}",
                data=DataSet(name, problem.data.model_dump(mode="json")),
                settings={
                    "architecture": self._architecture(problem, layer, depth).model_dump(mode="json"),
                    "training": problem.training.model_dump(),
                },
                labels={"depth": depth},
                seeds=problem.seeds,
            )
            for name, problem in self._problems().items()
            for family, layer in LAYERS.items()
            for depth in sorted(set(self.depths))
        ]

    def generate(self, data: DataSet, folder: Path, stopped: Stopped) -> Scores | None:
        return self._problems()[data.name].data.generate(folder, self.device, stopped)

    def train(self, trial: Trial, stopped: Stopped) -> Scores | None:
        torch.manual_seed(trial.seed)
        model = NeuralOperator(Architecture(**trial.entry.settings["architecture"]))
        training = Training(**trial.entry.settings["training"])
        return fit(model, read_samples(trial.data_folder), training, trial, self.device, stopped)

    def figures(self, results: list[Result]) -> Iterator[tuple[str, Figure]]:
        names = list(dict.fromkeys(result.entry.data.name for result in results))
        figure, looks = style.new_figure(3.0), dict(zip(LAYERS, style.COLOURS, strict=False))
        for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
            rows = [result.row for result in results if result.entry.data.name == name]
            curves = [(looks[each], [row for row in rows if row["model"].startswith(each)]) for each in LAYERS]
            draw_error_curves(axes, curves, "depth")
            axes.set(title=name, xlabel="layers")
            axes.set_xticks(self.depths, map(str, self.depths))
        style.add_legend(figure, [(family, {"color": colour}) for family, colour in looks.items()])
        yield "depth", figure

    def _problems(self) -> dict[str, Problem]:
        return {"burgers": self.burgers, "navier-stokes": self.navier_stokes}

    def _architecture(self, problem: Problem, layer: str, depth: int) -> Architecture:
        modes = [problem.modes] * (1 if problem is self.burgers else 2)
        sizes = {"modes": modes, "width": problem.width, "projection_width": 2 * problem.width, "depth": depth}
        layers = {"layer": layer, "activation": self.activation, "sharpness": self.sharpness}
        # The forcing depends on y, whereas Burgers' equation is the same everywhere.
        inputs = {"coordinates": "none" if problem is self.burgers else "periodic"}
        return Architecture.model_validate(sizes | layers | inputs)


STUDY = Bregman
