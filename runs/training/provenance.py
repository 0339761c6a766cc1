"""What a training records about itself: in its checkpoint, to be resumed, and in its weights, to be published."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from eddywall.closure.training.trainer import Trainer
from eddywall.closure.weights import Provenance, architecture_of
from eddywall.postprocess.references import Reference
from eddywall.runs.recipe import PATH_KEYS, Recipe
from eddywall.runs.settings import dotted

PARENT = "the weights in model.start_from"


def identity(recipe: Recipe, trainer: Trainer, inherited: Provenance) -> dict[str, Any]:
    """The recipe by dotted key. Device and time limit may change. Files may move, but not change."""
    tables = recipe.model_dump(mode="json", exclude={"training": {"device", "wall_clock_limit"}})
    tables = _without_folders(tables)
    tables["model"]["class"] = type(trainer.closure).__name__
    for index, (entry, trajectory) in enumerate(zip(tables.pop("trajectories"), trainer.trajectories, strict=True)):
        tables[f"trajectories[{index}]"] = entry | {"data": trajectory.data.sha256}
    return dotted(tables) | {PARENT: inherited.sha256}


def changed_keys(recipe: Recipe, trainer: Trainer, inherited: Provenance, saved: dict[str, Any]) -> list[str]:
    """Where `identity` differs from a `saved` one. A key that is newer than that may keep its default."""
    now, chosen = identity(recipe, trainer, inherited), dotted(recipe.model_dump(exclude_defaults=True))
    if saved.get(PARENT):  # weights are known by their hash, under any name
        saved = saved | {"model.start_from": now["model.start_from"]}
    return [
        key
        for key in now | saved
        if now.get(key) != saved.get(key) and (key in saved or key in chosen or key.startswith("trajectories"))
    ]


def saved_identity(notes: dict[str, Any]) -> dict[str, Any]:
    """From a checkpoint's notes. Version 0.1 stored no hash of its starting weights, and had its own `pou-mor`."""
    saved: dict[str, Any] = notes["recipe"]
    if PARENT not in saved and saved["model.start_from"] == "pou-mor":
        return saved | {"model.start_from": "pou-mor-0.1"}
    return saved


def provenance(recipe: Recipe, trainer: Trainer, references: Iterable[Reference], inherited: Provenance) -> Provenance:
    """Fine-tuned weights keep their parent's references, but claim only the range of their own flows and data."""
    resolutions = [flow.resolution for flow in trainer.flows] + [each.resolution for each in trainer.trajectories]
    values = {name: [each[name] for each in resolutions] for name in resolutions[0]}
    values["dt_plus"] = trainer.dt_plus()
    if recipe.model.adds_critical_layer:  # the parent's weights stand, and so does its range
        values = {name: [*each, *inherited.trained_range.get(name, ())] for name, each in values.items()}
    fitted = inherited.references | {each.name: each.re_tau for each in references}

    record = recipe.model_dump(
        mode="json", exclude_none=True, exclude=None if recipe.trajectories else {"trajectories"}
    )
    record["model"] = recipe.model.model_dump(include={"start_from"}, exclude_none=True) | architecture_of(
        trainer.closure
    )
    record["eddywall_version"] = version("eddywall")
    record["chosen_iteration"] = trainer.iteration
    for entry, trajectory in zip(record.get("trajectories", ()), trainer.trajectories, strict=True):
        data = trajectory.data
        entry |= {"sha256": data.sha256, "re_tau": data.description.re_tau}
        fitted[f"{data.name} ({data.sha256:.8})"] = data.description.re_tau
    if inherited.sha256:
        record["parent"] = {"sha256": inherited.sha256, "recipe": inherited.recipe}
    return Provenance(
        recipe=_without_folders(record),
        references=fitted,
        trained_range={name: [min(each), max(each)] for name, each in values.items()},
    )


def _without_folders(value: Any, key: str = "") -> Any:
    """Weights and checkpoints are handed on, and should not tell where anything lay on the machine that made them."""
    if isinstance(value, dict):
        return {name: _without_folders(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_folders(each, key) for each in value]
    return Path(value).name if key in PATH_KEYS and isinstance(value, str) else value
