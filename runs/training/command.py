"""Hands a recipe to the training of its `role`."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from eddywall.closure.weights_file import Role
from eddywall.runs import RECIPES
from eddywall.runs.settings import load_settings

if TYPE_CHECKING:
    from eddywall.solver.closure import Closure


class AnyRecipe(BaseModel):
    role: Role = "stress"


def train(
    recipe: str | Path,
    out: str | Path,
    overrides: Sequence[str] = (),
    *,
    resume: bool = False,
    closure: Closure | None = None,
) -> None:
    """`eddywall train`. A stress recipe can train your own `closure` instead of POU-MOR."""
    role = load_settings(AnyRecipe, recipe, overrides, RECIPES).role
    if closure is not None and role != "stress":
        raise ValueError(f"role: a closure of your own needs a recipe for the stress, not for the {role}")
    own = {} if closure is None else {"closure": closure}
    import_module(f"eddywall.runs.training.{role}").train(recipe, out, overrides, resume=resume, **own)
