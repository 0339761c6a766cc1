"""`eddywall train` for an operator between a user's arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from eddywall.closure.operators.fitting import held_out, prepare_fit
from eddywall.closure.operators.network import weight_count
from eddywall.closure.operators.storage import save_operator
from eddywall.closure.operators.supervised import Pairs, mean_error
from eddywall.closure.tensor_file import tensors_sha256
from eddywall.runs import RECIPES
from eddywall.runs.settings import dotted, load_settings
from eddywall.runs.training.context import training_context
from eddywall.runs.training.operator_recipe import OperatorRecipe
from eddywall.runs.training.progress import run_logged, write_log


def train(recipe: str | Path, out: str | Path, overrides: Sequence[str] = (), *, resume: bool = False) -> None:
    """`out` holds the weights that did best in validation. Only they see the test files, once."""
    settings = load_settings(OperatorRecipe, recipe, overrides, RECIPES)
    data, dimensions = settings.data, len(settings.model.modes)
    mask = data.read_mask(dimensions)
    pairs = data.read_pairs(data.train, dimensions, mask)
    tests = {name: _checked_test(pairs, name, data.read_pairs(name, dimensions, mask)) for name in data.test}
    training, validation = held_out(pairs, data.validation_share)
    with training_context(out, settings.training.device, settings.training.wall_clock_limit, resume=resume) as context:
        operator, trainer = prepare_fit(
            settings.model,
            training,
            validation,
            settings.training.schedule,
            mask=mask,
            extension_order=data.extension_order,
            symmetries=settings.symmetries,
            processes=context.processes,
            checkpoint=context.files.checkpoint,
            identity=_identity(settings, pairs, mask),
        )
        print(f"Training {weight_count(operator)} weights on {context.processes.device}")
        print(
            f"Inputs {list(training[0].shape)}, outputs {list(training[1].shape)}; {len(validation[0])} more validate"
        )
        best = run_logged(trainer, context, "operator")
        if context.processes.rank == 0:
            best = best | {"validation": mean_error(operator.eval(), validation, mask)}
            scores = {name: mean_error(operator, each, mask) for name, each in tests.items()}
            save_operator(out, operator, {"recipe": settings.model_dump(), "best": best, "test": scores})
            records = [{"kind": "test", "file": name, "error": error} for name, error in scores.items()]
            write_log(context.files.log, "operator", trainer, records)
            print(
                f"{out} holds the weights of step {best['step']}, with a validation error of {best['validation']:.4g}"
            )
            for name, error in scores.items():
                print(f"Test error on {name}: {error:.4g}")


def _checked_test(training: Pairs, name: str, test: Pairs) -> Pairs:
    expected, found = ([each.shape[1] for each in pairs] for pairs in (training, test))
    if found != expected:
        raise ValueError(f"data.test: {name} has {found} input and output channels, but data.train has {expected}")
    if all(map(torch.equal, training, test, strict=True)):
        raise ValueError(f"data.test: {name} holds the training data")
    return test


def _identity(settings: OperatorRecipe, pairs: Pairs, mask: Tensor | None) -> dict[str, Any]:
    """What must be the same for a training to resume. The files may move."""
    tables = settings.model_dump(
        include={"model": True, "symmetries": True, "data": {"extension_order", "validation_share"}},
        exclude={"symmetries": {"average"}},
    )
    arrays = {"inputs": pairs[0], "outputs": pairs[1]} | ({} if mask is None else {"mask": mask})
    return dotted(tables) | {"data.train": tensors_sha256(arrays)}
