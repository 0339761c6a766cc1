"""From a corrector's recipe to its calibrated weights and their scores, for `eddywall train` and the studies."""

import json
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from eddywall.closure.corrector.network import Model, mean_network, new_model
from eddywall.closure.corrector.objective import Objective, fit_scales
from eddywall.closure.corrector.series import Series
from eddywall.closure.corrector.skill import Curves, Forecasts
from eddywall.closure.corrector.storage import Corrector
from eddywall.closure.operators.processes import Processes
from eddywall.closure.operators.trainer import Trainer
from eddywall.closure.variational import MeanField
from eddywall.runs.settings import dotted
from eddywall.runs.training.corrector_recipe import CorrectorRecipe

CHECK_STARTS = 4
PHASE_IN = 0.5  # the share of the training in which Sinkhorn balance comes in


def corrector_trainer(recipe: CorrectorRecipe, series: Series, processes: Processes, checkpoint: Path) -> Trainer:
    """It keeps the weights whose forecasts of the validation part have the best R^2, averaged up to the horizon."""
    torch.manual_seed(recipe.training.seed)
    model = new_model(recipe.model, series.discretisation).to(processes.device)
    fit_scales(mean_network(model), series)
    objective = Objective(series, recipe.training.window, recipe.training.lead_in)
    checks = Forecasts(series, "validation", CHECK_STARTS, recipe.assessment.horizon)

    def loss(model: Model, samples: torch.Tensor) -> torch.Tensor:
        mean_network(model).phase_in_balance(trainer.step / (PHASE_IN * recipe.training.steps))
        return objective(model, samples)

    def validate(model: Model) -> float:
        return 1 - fmean(checks.scores([mean_network(model)])["r2"])

    options: dict[str, Any] = {"validate": validate, "checkpoint": checkpoint, "identity": _identity(recipe, series)}
    trainer = Trainer(model, loss, objective.samples, recipe.training.schedule, processes=processes, **options)
    return trainer


def calibrated(recipe: CorrectorRecipe, series: Series, trainer: Trainer) -> Corrector:
    """The weights that a finished `trainer` chose, with sigma's factors from the validation part."""
    model: Any = trainer.model
    forecasts = Forecasts(series, "validation", 2 * recipe.assessment.starts, recipe.assessment.horizon)
    data, tables = series.data, recipe.model_dump(mode="json")
    tables["data"]["file"] = data.name
    provenance = {
        "eddywall_version": version("eddywall"),
        "recipe": tables,
        "chosen": trainer.best,
        "data": {"name": data.name, "sha256": data.sha256, "re_tau": data.description.re_tau}
        | {"provenance": json.loads(data.description.provenance)},
    }
    return Corrector(series.discretisation, model, forecasts.sigma_factors(mean_network(model)), provenance)


def held_out_forecasts(recipe: CorrectorRecipe, series: Series) -> Forecasts:
    return Forecasts(series, "test", recipe.assessment.starts, recipe.assessment.horizon)


def held_out_scores(recipe: CorrectorRecipe, series: Series, corrector: Corrector) -> Curves:
    """The ELBO is the log-likelihood per value, less the KL divergence per training value."""
    seeds = range(recipe.assessment.members) if corrector.has_posterior else [None]
    curves = held_out_forecasts(recipe, series).scores(list(map(corrector.network, seeds)), corrector.sigma_factors)
    if isinstance(corrector.model, MeanField):
        penalty = corrector.model.kl().item() / series.training_values()
        curves["elbo"] = [each - penalty for each in curves["log_likelihood"]]
    return curves


def _identity(recipe: CorrectorRecipe, series: Series) -> dict[str, Any]:
    """What must be the same for a training to resume, beside the schedule. The data may move."""
    tables = recipe.model_dump(include={"data", "solver", "model"})
    tables["training"] = recipe.training.model_dump(include={"window", "lead_in"})
    tables["assessment"] = recipe.assessment.model_dump(include={"horizon"})
    return dotted(tables) | {"data.file": series.data.sha256}
