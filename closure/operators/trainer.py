"""Trains any module on any loss, on one process or several."""

import copy
import json
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from eddywall.closure.operators.checkpoint import Checkpoint
from eddywall.closure.operators.parallel import placed_like, spread, whole
from eddywall.closure.operators.processes import Processes, choose_device
from eddywall.closure.operators.schedule import Schedule
from eddywall.solver.cuda_graph import graphed

CHECKPOINT_SECONDS = 60.0

type Record = dict[str, float]


class _Caller(nn.Module):
    """Makes a loss the forward pass, so that DDP and FSDP see one pass however it uses the model."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, function: Callable[..., Any], *arguments: Tensor) -> Any:
        return function(self.model, *arguments)


class Trainer:
    """AdamW under a `Schedule`.

    `loss(model, indices)` is the mean over those of the `samples`. Random numbers that it takes from torch follow
    from the seed and the step. `validate(model)` is a score to minimise, taken in evaluation mode without gradients.
    Both must use the model that they are handed. With `graph`, a lone GPU replays the loss as a CUDA graph, so it must
    never wait for the device. A `checkpoint` that exists is resumed, if its schedule and `identity` are the same.
    """

    def __init__(
        self,
        model: nn.Module,
        loss: Callable[[Any, Tensor], Tensor],
        samples: int,
        schedule: Schedule,
        *,
        validate: Callable[[Any], float] | None = None,
        processes: Processes | None = None,
        checkpoint: Path | None = None,
        identity: Mapping[str, Any] | None = None,
        graph: bool = False,
    ) -> None:
        self.model, self.loss, self.samples, self.schedule = model, loss, samples, schedule
        self.validate, self.checkpoint = validate, checkpoint
        self.processes = processes = processes or Processes(choose_device())
        if schedule.batch_size % processes.size:
            raise ValueError(f"batch_size: {schedule.batch_size} does not divide among {processes.size} processes")
        settings = schedule.model_dump(exclude={"parallel"})
        self.identity = json.loads(json.dumps({"samples": samples, **settings, **(identity or {})}))

        sharded = processes.size > 1 and schedule.parallel == "fsdp"
        self.working = (copy.deepcopy(model) if sharded else model).to(processes.device)
        self._call = spread(_Caller(self.working), processes, sharded=sharded)
        self.parameters = {name: each for name, each in self.working.named_parameters() if each.requires_grad}
        self.optimiser = torch.optim.AdamW(self.parameters.values(), weight_decay=schedule.weight_decay, fused=True)
        self._indices = torch.zeros(schedule.batch_size // processes.size, dtype=torch.long, device=processes.device)
        is_graphed = graph and processes.size == 1 and processes.device.type == "cuda"
        self._gradient = graphed(self._differentiate) if is_graphed else self._differentiate

        self.step = 0
        self.history: list[Record] = []
        self._best: dict[str, Tensor] = {}
        self._loss_sum = torch.zeros((), dtype=torch.float64, device=processes.device)
        if checkpoint is not None and checkpoint.exists():
            self._resume(checkpoint)

    @property
    def best(self) -> Record | None:
        """The record with the least validation score, or the last one where there is no validation."""
        usable = [record for record in reversed(self.history) if math.isfinite(record.get("validation", 0))]
        return min(usable, key=lambda record: record.get("validation", 0), default=None)

    def run(
        self, *, stop: Callable[[], bool] = lambda: False, report: Callable[[Record], None] = lambda record: None
    ) -> Record:
        """Train to the end, leave the best weights in the model, and return their record.

        Once `stop()` is true it writes a checkpoint and raises InterruptedError.
        """
        saved = time.monotonic()
        while self.step < self.schedule.steps:
            self.advance()
            is_last = self.step == self.schedule.steps
            if is_last or self.step % self.schedule.validate_every == 0:
                report(self._record())
            wishes = torch.tensor([stop() and not is_last, time.monotonic() - saved > CHECKPOINT_SECONDS])
            is_stopping, is_due = self.processes.mean(wishes.float()).tolist()
            if is_last or is_stopping or is_due:
                self._save()
                saved = time.monotonic()
            if is_stopping:
                raise InterruptedError
        if self.best is None:
            raise FloatingPointError("the validation score was never finite: lower the learning rate")
        self.model.load_state_dict(self._best)
        self.model.to(self.processes.device).eval()
        return self.best

    def advance(self) -> None:
        """One step. Its gradients stay in `parameters` until the next."""
        schedule, processes = self.schedule, self.processes
        batch = schedule.batch(self.step, self.samples)[processes.rank :: processes.size]
        self._indices.copy_(torch.tensor(batch), non_blocking=True)
        torch.default_generator.manual_seed(seed := schedule.noise_seed(self.step))
        if processes.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        self._loss_sum += self._gradient()
        self.optimiser.param_groups[0]["lr"] = schedule.rate(self.step)
        self.optimiser.step()
        self.step += 1

    def _differentiate(self) -> Tensor:
        self.working.train()
        self.optimiser.zero_grad()
        loss = self._call(self.loss, self._indices)
        loss.backward()
        if self.schedule.clip_value:
            nn.utils.clip_grad_value_(self.parameters.values(), self.schedule.clip_value, foreach=False)
        if self.schedule.clip_norm:
            nn.utils.clip_grad_norm_(self.parameters.values(), self.schedule.clip_norm)
        return loss.detach()

    def _summed_loss(self) -> float:
        """Since the last record."""
        total = self.processes.mean(self._loss_sum).item()
        if not math.isfinite(total):
            raise FloatingPointError(f"the loss is not finite by step {self.step}: lower the learning rate")
        return total

    @torch.no_grad()
    def _record(self) -> Record:
        steps = self.step - (self.history[-1]["step"] if self.history else 0)
        record = {"step": self.step, "loss": self._summed_loss() / steps}
        self._loss_sum.zero_()
        if self.validate is not None:
            self.working.eval()
            record["validation"] = self.processes.share(float(self._call(self.validate)))[0]
        self.history.append(record)
        if self.best is record:
            self._best = self._weights()
        return record

    def _weights(self) -> dict[str, Tensor]:
        return {name: whole(each) for name, each in self.working.state_dict().items()}

    def _save(self) -> None:
        if self.checkpoint is None:
            return
        values = {"identity": self.identity, "step": self.step, "history": self.history, "loss": self._summed_loss()}
        groups = {"weights": self._weights(), "best": self._best}
        for name, parameter in self.parameters.items():
            groups[f"adam.{name}"] = {key: whole(each) for key, each in self.optimiser.state[parameter].items()}
        if self.processes.rank == 0:
            Checkpoint(groups, values).write(self.checkpoint)

    def _resume(self, path: Path) -> None:
        checkpoint = Checkpoint.read(path)
        groups, values, live = checkpoint.groups, checkpoint.values, self.working.state_dict()
        stored = values["identity"]
        if changed := [key for key in stored | self.identity if stored.get(key) != self.identity.get(key)]:
            raise ValueError(f"{', '.join(changed)}: differs from the training in {path}")
        if {key: each.shape for key, each in groups["weights"].items()} != {key: live[key].shape for key in live}:
            raise ValueError(f"{path} holds a model of another shape")
        self.working.load_state_dict({name: placed_like(groups["weights"][name], live[name]) for name in live})
        optimiser = self.optimiser.state_dict()
        for index, (name, parameter) in enumerate(self.parameters.items()):
            if state := groups.get(f"adam.{name}"):
                moments = {key: placed_like(state[key], parameter) for key in ("exp_avg", "exp_avg_sq")}
                optimiser["state"][index] = state | moments
        self.optimiser.load_state_dict(optimiser)
        self.step, self.history, self._best = values["step"], values["history"], groups.get("best", {})
        self._loss_sum.fill_(values["loss"])
