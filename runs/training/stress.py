"""Trains a stress closure: a recipe in, a weights file out, with a log and a checkpoint beside it."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch

from eddywall.closure.catalogue import load_closure
from eddywall.closure.pou_mor.stress import Architecture, PouMorStress
from eddywall.closure.training.checkpoint import newest_sound_checkpoint, save_checkpoint
from eddywall.closure.training.data_set import open_data_set
from eddywall.closure.training.goals import Errors
from eddywall.closure.training.trainer import Method, Trainer
from eddywall.closure.training.trajectories import Trajectory
from eddywall.closure.weights import Provenance, save_weights
from eddywall.postprocess.references import load_reference
from eddywall.runs.recipe import Recipe, load_recipe
from eddywall.runs.settings import blaming
from eddywall.runs.training.context import Context, training_context
from eddywall.runs.training.provenance import changed_keys, identity, provenance, saved_identity
from eddywall.solver.closure import Closure

CHECKPOINT_SECONDS = 60.0
PROGRESS_SECONDS = 10.0
# Each part is shown if the record has its key.
PROGRESS_LINE = {
    "loss": "iteration {iteration}: loss {loss:.3f}",
    "friction": ", Cf {friction:.1%}, U {mean_u:.2%}, rms {rms_u:.1%} / {rms_v:.1%} / {rms_w:.1%}",
    "spectra": ", spectra {spectra:.3f}",
    "trajectory": ", trajectory error {trajectory:.4f}",
    "persistence": " (persistence {persistence:.4f}, no closure {no_closure:.4f})",
}


def train(
    recipe: str | Path,
    out: str | Path,
    overrides: Sequence[str] = (),
    *,
    resume: bool = False,
    closure: Closure | None = None,
) -> None:
    """`eddywall train`, on POU-MOR or your own `closure`. `out` holds the weights that did best in a free run."""
    settings = load_recipe(recipe, overrides)
    device, time_limit = settings.training.device, settings.training.wall_clock_limit
    with training_context(out, device, time_limit, resume=resume) as context, ExitStack() as held:
        held.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # the trainer gives each core a batch of its own
        Training(settings, context, list(_trajectories(settings, held)), closure).run(resume=context.is_resumed)


class Training:
    """The loop around a `Trainer`: it logs, keeps checkpoints, and picks the weights."""

    def __init__(
        self, recipe: Recipe, context: Context, trajectories: Sequence[Trajectory], own: Closure | None
    ) -> None:
        self.recipe, self.files, self.stop, self.processes = recipe, context.files, context.stop, context.processes
        self.writes = self.processes.rank == 0
        self.references = {name: load_reference(name) for name in recipe.reference_names}
        torch.manual_seed(recipe.seed)
        self.closure, self.inherited = _starting_weights(recipe, own)
        settings = recipe.training.model_dump(include={field.name for field in fields(Method)})
        settings["tolerances"] = tuple(recipe.tolerances.model_dump()[name] for name in Errors._fields)
        flows = recipe.training_flows(self.references)
        self.trainer = Trainer(
            self.closure,
            flows,
            Method(**settings),
            trajectories=trajectories,
            seed=recipe.seed,
            processes=self.processes,
        )
        self.best_loss: float | None = None

    def run(self, *, resume: bool) -> None:
        trainer, settings = self.trainer, self.recipe.training
        (self._resume if resume else self._start)()
        first, started = trainer.iteration, time.monotonic()
        saved = shown = started
        while trainer.iteration < settings.iterations:
            record = self._log("training", trainer.iterate())
            now, left = time.monotonic(), settings.iterations - trainer.iteration
            if now - shown > PROGRESS_SECONDS:
                shown, minutes = now, (now - started) / (trainer.iteration - first) * left / 60
                print(f"{_describe(record)}, {math.ceil(minutes)} min left", flush=True)
            is_check = trainer.iteration % settings.check_every == 0 or not left
            if is_check:
                self._check()
            is_stopping = self._any(bool(self.stop and left))
            if is_check or is_stopping or self._any(now - saved > CHECKPOINT_SECONDS):
                saved = now
                self._save_checkpoint()
            if is_stopping:
                raise InterruptedError
        print(f"{self.files.weights} holds the best weights, with a free-run loss of {self.best_loss:.3f}")

    def _start(self) -> None:
        self._cut_log(0)
        flows = [
            {"reference": flow.reference.name, "modes": flow.modes, **flow.resolution} for flow in self.trainer.flows
        ]
        self._log("flows", {"format_version": 1, "flows": flows})
        if data := [{"data": each.data.name, **each.resolution} for each in self.trainer.trajectories]:
            self._log("trajectories", {"trajectories": data})
            print(f"Following {', '.join(each.data.name for each in self.trainer.trajectories)}", flush=True)
        if flows:
            print(f"Spinning up {len(flows)} flows on {self.trainer.device}", flush=True)
        self.trainer.spin_up(self.recipe.training.spin_up, self._heed_stop)
        self._save_checkpoint()

    def _resume(self) -> None:
        checkpoint = newest_sound_checkpoint(self.files.checkpoint, print)
        notes = checkpoint.notes
        if changed := changed_keys(self.recipe, self.trainer, self.inherited, saved_identity(notes)):
            raise ValueError(f"{', '.join(changed)}: differs from the recipe in {checkpoint.path}")
        checkpoint.restore(self.trainer)
        self.best_loss = self.processes.share(notes["best_loss"])[0]  # by now every process has read the checkpoint
        if self.writes:
            checkpoint.path.replace(self.files.checkpoint)  # so that a damaged one does not take its place in turn
        self._cut_log(notes["log_size"])

    def _any(self, condition: bool) -> bool:
        return any(self.processes.share(condition))

    def _heed_stop(self) -> None:
        """Within a spin-up or a free run no checkpoint is possible, so the last one stands."""
        if self._any(bool(self.stop)):
            raise InterruptedError

    def _check(self) -> None:
        record = self._log("free run", self.trainer.free_run(self.recipe.training.check_steps, self._heed_stop))
        print(f"Frozen free run at {_describe(record)}", flush=True)
        if self.best_loss is None or record["loss"] < self.best_loss:
            self.best_loss = record["loss"]
            origin = provenance(self.recipe, self.trainer, self.references.values(), self.inherited)
            if self.writes:
                save_weights(self.files.weights, self.closure, origin, self.trainer.estimate.log_sigmas())

    def _save_checkpoint(self) -> None:
        self.trainer.crew.synchronise()
        if self.writes:
            recipe = identity(self.recipe, self.trainer, self.inherited)
            notes = {"recipe": recipe, "best_loss": self.best_loss, "log_size": self.files.log.stat().st_size}
            save_checkpoint(self.files.checkpoint, self.trainer, notes)

    def _cut_log(self, size: int) -> None:
        if self.writes:
            with self.files.log.open("ab") as log:
                log.truncate(min(size, log.tell()))

    def _log(self, kind: str, record: dict[str, Any]) -> dict[str, Any]:
        if self.writes:
            with self.files.log.open("a") as log:
                print(json.dumps({"kind": kind, **record}), file=log)
        return record


def _trajectories(recipe: Recipe, open_files: ExitStack) -> Iterator[Trajectory]:
    for index, entry in enumerate(recipe.trajectories):
        with blaming(f"trajectories[{index}]"):
            data = open_files.enter_context(open_data_set(Path(entry.data).expanduser()))
            yield Trajectory(data, **entry.model_dump(exclude={"data"}))


def _starting_weights(recipe: Recipe, own: Closure | None) -> tuple[Closure, Provenance]:
    model = recipe.model
    sizes = model.model_fields_set - {"start_from"}
    if model.adds_critical_layer:
        sizes -= {"critical_layer"}
    if sizes and (own is not None or model.start_from is not None):
        source = "model.start_from" if own is None else "your closure"
        raise ValueError(f"model.{min(sizes)}: the architecture is that of {source}")
    if own is not None and not own.trainable():
        raise ValueError(f"{type(own).__name__} has no weights to train")
    if model.start_from is None:
        sized = Architecture(**model.model_dump(exclude={"start_from"}))
        return PouMorStress(sized) if own is None else own, Provenance()
    with blaming("model.start_from"):
        closure, provenance = load_closure(model.start_from, own)
    if closure is None or provenance is None:
        raise ValueError(f"model.start_from: {model.start_from!r} has no weights to train")
    if model.adds_critical_layer:
        if not isinstance(closure, PouMorStress) or closure.critical_layer:
            raise ValueError("model.critical_layer: model.start_from must name a POU-MOR closure that has none")
        closure.add_critical_layer()
    return closure, provenance


def _describe(record: dict[str, Any]) -> str:
    """The loss, and the errors averaged over the flows, or the data sets, that have them."""
    columns = {name: values for name, values in record.items() if isinstance(values, list)}
    means = {name: np.abs(values).sum() / max(1, np.count_nonzero(values)) for name, values in columns.items()}
    line = "".join(text for name, text in PROGRESS_LINE.items() if name in record)
    return line.format(**record | means)
