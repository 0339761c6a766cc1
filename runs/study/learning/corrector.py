"""Trains variants of one corrector recipe on the same data, and scores them beside forecasts that learn nothing."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from matplotlib.figure import Figure
from pydantic import Field, ValidationError, model_validator

from eddywall.closure.corrector.design import Design
from eddywall.closure.corrector.network import mean_network
from eddywall.closure.corrector.series import Series
from eddywall.closure.corrector.skill import REFERENCES, Curves
from eddywall.closure.corrector.storage import load_corrector, save_corrector
from eddywall.closure.operators.network import weight_count
from eddywall.closure.operators.processes import Processes, choose_device
from eddywall.closure.training.data_set import open_data_set
from eddywall.postprocess.files import replace_text
from eddywall.postprocess.report import style
from eddywall.runs.settings import Section, Table
from eddywall.runs.study.learning.corrector_data import DATA_FILE, Dns
from eddywall.runs.study.learning.study import DataSet, Entry, LearningStudy, Result, Scores, Stopped, Trial
from eddywall.runs.training.corrector_fit import calibrated, corrector_trainer, held_out_forecasts, held_out_scores
from eddywall.runs.training.corrector_recipe import (
    AssessmentSettings,
    CorrectorRecipe,
    CorrectorTraining,
    DataSettings,
    SolverSettings,
)
from eddywall.runs.training.corrector_report import draw_gates, draw_skill

WEIGHTS_FILE, CURVES_FILE = "corrector.safetensors", "curves.json"
SCORES = ("elbo", "r2", "mae", "coverage")
SET_BY_THE_STUDY = {"seed", "learning_rate", "device", "wall_clock_limit", "parallel"}


class StudyData(DataSettings):
    file: str = ""  # by default the study runs its own DNS


class Variant(Section):
    """The keys in which a model differs from the study's own."""

    model: Design = Design()
    training: CorrectorTraining = CorrectorTraining()


class CorrectorStudy(LearningStudy):
    DESCRIPTION = (
        "Scores are on the test part, between the walls: short after the study's training.window steps, and long "
        "after assessment.horizon steps. R2 is that of the fluctuations, and error is 1 - R2 long. ELBO is per value. "
        "Coverage is that of 90 % intervals. Unless data.file names a JHTDB set, the data differ from the paper's."
    )

    dns: Dns = Dns()
    data: StudyData
    solver: SolverSettings = SolverSettings()
    model: Design = Design()
    training: CorrectorTraining = CorrectorTraining()
    assessment: AssessmentSettings = AssessmentSettings()
    models: Annotated[dict[str, Variant], Field(min_length=1)]

    @classmethod
    def anchor_paths(cls, table: Table, folder: Path) -> None:
        if not folder.is_relative_to(Path(__file__).parent):
            CorrectorRecipe.anchor_paths(table, folder)

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        for name, variant in self.models.items():
            if name in REFERENCES:
                raise ValueError(f"models.{name}: that name is a reference's")
            if keys := (self.training.model_fields_set | variant.training.model_fields_set) & SET_BY_THE_STUDY:
                raise ValueError(f"training.{min(keys)}: a study takes seeds, device and search.learning_rates instead")
            try:
                Design(**self._tables(variant)["model"])
            except ValidationError as error:
                raise ValueError(f"models.{name}: {error.errors()[0]['ctx']['error']}") from None
        return self

    def entries(self) -> list[Entry]:
        data, shared = self._data_set(), self._tables(Variant())
        return [
            *(Entry(name, data, self._tables(variant)) for name, variant in self.models.items()),
            *(Entry(name, data, shared, is_learned=False) for name in REFERENCES),
        ]

    def generate(self, data: DataSet, folder: Path, stopped: Stopped) -> Scores | None:
        if not self.data.file and not self.dns.generate(folder, self.device):
            return None
        with open_data_set(self._file(folder)) as stored:
            return {"re_tau": stored.description.re_tau, "training_frames": stored.length("train")}

    def train(self, trial: Trial, stopped: Stopped) -> Scores | None:
        recipe, device = self._recipe(trial), choose_device(self.device)
        with recipe.series(device) as series:
            if not trial.entry.is_learned:
                return self._scores(trial, held_out_forecasts(recipe, series).reference_scores(trial.entry.model), 0)
            try:
                return self._fit(trial, recipe, series, Processes(device), stopped)
            except InterruptedError:
                return None

    def figures(self, results: list[Result]) -> Iterator[tuple[str, Figure]]:
        """Of each model's first seed."""
        folders = {result.entry.model: result.trials[0].folder for result in results}
        figure = style.new_figure(3.2)
        curves = {name: json.loads((folder / CURVES_FILE).read_text()) for name, folder in folders.items()}
        draw_skill(figure.subplots(), curves)
        figure.legend(loc="outside right center")
        yield "skill", figure

        trained = {name: load_corrector(folders[name] / WEIGHTS_FILE) for name in folders if name not in REFERENCES}
        if gated := {name: each for name, each in trained.items() if len(each.network().gates()) > 1}:
            figure = style.new_figure(2.4)
            panels = figure.subplots(1, len(gated), sharey=True, squeeze=False)[0]
            for axes, (name, corrector) in zip(panels, gated.items(), strict=True):
                network, y = corrector.network(), corrector.discretisation.axis().points
                draw_gates(axes, y, np.array(network.gates().tolist()), zero_expert=network.design.zero_expert)
                axes.set_title(name)
                axes.label_outer()
            figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
            yield "gates", figure

    def _fit(
        self, trial: Trial, recipe: CorrectorRecipe, series: Series, processes: Processes, stopped: Stopped
    ) -> Scores:
        trainer = corrector_trainer(recipe, series, processes, trial.folder / "checkpoint")
        best = trainer.run(stop=stopped)
        if trial.search_share is not None:
            return {"validation_error": best["validation"]}
        corrector = calibrated(recipe, series, trainer)
        save_corrector(trial.folder / WEIGHTS_FILE, corrector)
        weights = weight_count(mean_network(corrector.model))
        return self._scores(trial, held_out_scores(recipe, series, corrector), weights)

    def _scores(self, trial: Trial, curves: Curves, weights: int) -> Scores:
        replace_text(trial.folder / CURVES_FILE, json.dumps(curves) + "\n")
        steps = {"short": self.training.window, "long": self.assessment.horizon}
        named = {
            f"{name}_{key}": curves[name][step - 1] for name in SCORES if name in curves for key, step in steps.items()
        }
        return {"parameters": weights, "error": 1 - named["r2_long"]} | named

    def _data_set(self) -> DataSet:
        if not self.data.file:
            return DataSet(Path(self.dns.case).stem, self.dns.identity())
        with open_data_set(Path(self.data.file).expanduser()) as stored:
            return DataSet(Path(stored.name).stem, {"sha256": stored.sha256})

    def _file(self, folder: Path) -> Path:
        return Path(self.data.file).expanduser() if self.data.file else folder / DATA_FILE

    def _tables(self, variant: Variant) -> Table:
        """All that a variant's scores depend on, but for the data."""
        tables = self.model_dump(mode="json", include={"data", "solver", "model", "training", "assessment"})
        for name, changes in variant.model_dump(mode="json", exclude_unset=True).items():
            tables[name] |= changes
        del tables["data"]["file"]
        return tables | {"short": self.training.window}

    def _recipe(self, trial: Trial) -> CorrectorRecipe:
        tables = {name: dict(table) for name, table in trial.entry.settings.items() if name != "short"}
        tables["data"]["file"] = str(self._file(trial.data_folder))
        if trial.entry.is_learned:
            steps = trial.shortened(tables["training"]["steps"])
            tables["training"] |= {"seed": trial.seed, "learning_rate": trial.learning_rate, "steps": steps}
        return CorrectorRecipe.model_validate({"role": "corrector", **tables})
