"""`eddywall train` for a state corrector."""

import json
from collections.abc import Sequence
from pathlib import Path

from eddywall.closure.corrector.series import Series
from eddywall.closure.corrector.storage import save_corrector
from eddywall.closure.operators.trainer import Trainer
from eddywall.postprocess.files import replace_text
from eddywall.runs import RECIPES
from eddywall.runs.settings import load_settings
from eddywall.runs.training.context import training_context
from eddywall.runs.training.corrector_fit import calibrated, corrector_trainer
from eddywall.runs.training.corrector_recipe import CorrectorRecipe
from eddywall.runs.training.corrector_report import assess, save_figure, summary
from eddywall.runs.training.progress import run_logged

LEAST_WALL_GATE = 0.3


def train(recipe: str | Path, out: str | Path, overrides: Sequence[str] = (), *, resume: bool = False) -> None:
    """`out` holds the weights that did best in validation. Only they see the test part."""
    settings = load_settings(CorrectorRecipe, recipe, overrides, RECIPES)
    with (
        training_context(out, settings.training.device, settings.training.wall_clock_limit, resume=resume) as context,
        settings.series(context.processes.device) as series,
    ):
        trainer = corrector_trainer(settings, series, context.processes, context.files.checkpoint)
        run_logged(trainer, context, "corrector")
        if context.processes.rank == 0:
            _publish(settings, series, trainer, Path(out))


def _publish(recipe: CorrectorRecipe, series: Series, trainer: Trainer, out: Path) -> None:
    corrector = calibrated(recipe, series, trainer)
    save_corrector(out, corrector)
    print(f"{out} holds the weights of step {corrector.provenance['chosen']['step']}", flush=True)
    report = assess(recipe, series, corrector)
    replace_text(scores := Path(f"{out}.scores.json"), json.dumps(report) + "\n")
    save_figure(figure := Path(f"{out}.png"), report, zero_expert=recipe.model.zero_expert)
    if recipe.model.zero_expert and max(report["gates"][-1]) < LEAST_WALL_GATE:
        print("Warning: the zero expert has not found the walls. Train for longer, or with model.gates = sinkhorn.")
    print(f"{summary(report, recipe.training.window)}\nSee {figure} and {scores}")
