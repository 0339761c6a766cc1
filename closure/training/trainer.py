"""Fits a closure to published statistics and to filtered DNS, one window of every flow and data set at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from eddywall.closure.operators.processes import Processes
from eddywall.closure.training.batch import ATTEMPTS, Batch, TrainingFlow
from eddywall.closure.training.crew import Crew
from eddywall.closure.training.estimates import PointEstimate, Posterior
from eddywall.closure.training.goals import Errors
from eddywall.closure.training.rollout import Sample
from eddywall.closure.training.soap import Soap
from eddywall.closure.training.trajectories import Trajectory, TrajectoryBatch
from eddywall.solver.closure import Closure

WARM_UP_ITERATIONS = 10
SPIN_UP_WINDOW = 8  # dt must follow the transition closely


@dataclass(frozen=True)
class Method:
    iterations: int
    window: int  # steps
    learning_rate: float
    weight_decay: float
    memory: float  # of the running statistics, per window
    adjoint_decay: float  # per step
    tolerances: Sequence[float]  # one for each of `Errors`
    prior_sigma: float | None = None  # with one, a posterior is trained


class Trainer:
    """SOAP on the gradients of flows and trajectories, with a learning rate that falls to zero along a cosine."""

    def __init__(
        self,
        closure: Closure,
        flows: Sequence[TrainingFlow],
        method: Method,
        *,
        trajectories: Sequence[Trajectory] = (),
        seed: int,
        processes: Processes,
    ) -> None:
        self.processes, self.device = processes, (device := processes.device)
        self.closure, self.method = closure.to(device, torch.float32), method
        self.batches = [
            Batch(closure, [flow for flow in flows if flow.batch_key == key], seed=seed + 1000 * index, device=device)
            for index, key in enumerate(dict.fromkeys(flow.batch_key for flow in flows))
        ]
        self.batches.sort(key=lambda batch: -batch.rollout.state.numel())  # so that the threads finish together
        self.flows = [flow for batch in self.batches for flow in batch.flows]
        self.trajectories = trajectories
        self.trajectory_batches = [
            TrajectoryBatch(closure, trajectory, seed=(seed, index), device=device)
            for index, trajectory in enumerate(trajectories)
        ]
        self.crew = Crew(processes, [*self.trajectory_batches, *self.batches])
        self.total_weight = sum(flow.weight for flow in flows) + sum(each.weight for each in trajectories)
        self.estimate = PointEstimate(closure) if method.prior_sigma is None else Posterior(closure, method.prior_sigma)
        self.optimiser = Soap(self.estimate.groups(), weight_decay=method.weight_decay)
        self.seed, self.iteration, self.blow_ups = seed, 0, 0
        self._free_dts: list[list[float]] = []  # [window][flow], of the last free run

    def spin_up(self, steps: int, between_windows: Callable[[], None] = lambda: None) -> None:
        """Let the flows settle under the present weights."""
        for _ in range(math.ceil(steps / SPIN_UP_WINDOW)):
            between_windows()
            for batch, sample in zip(self.batches, self._window(SPIN_UP_WINDOW), strict=True):
                batch.remember(sample, self.method.memory)
        for batch in self.batches:
            batch.fallback.copy_(batch.rollout.state)

    def iterate(self) -> dict[str, Any]:
        """One window and one update. Returns the loss and the errors of the running statistics and the windows."""
        method = self.method
        self.estimate.draw(hash((self.seed, self.iteration)))
        for batch, sample in zip(self.batches, self._window(method.window), strict=True):
            batch.remember(sample, method.memory)
        gradients = self.crew.map(self._gradient, self.crew.batches)
        outcomes = self.crew.collect(lambda batch: (batch.error, batch.blow_ups), self.trajectory_batches)
        self.blow_ups += sum(blow_ups for _, blow_ups in outcomes)
        gradient = torch.stack(gradients).sum(0) / self.total_weight
        parameters = self.closure.trainable()
        parts = zip(gradient.split([each.numel() for each in parameters]), parameters, strict=True)
        figures = self.estimate.take_gradient([part.view_as(like) for part, like in parts], self.total_weight)

        cosine = (1 + math.cos(math.pi * self.iteration / method.iterations)) / 2
        self.iteration += 1
        for group in self.optimiser.param_groups:
            group["lr"] = method.learning_rate * min(self.iteration / WARM_UP_ITERATIONS, cosine)
        self.optimiser.step()
        self.estimate.settle()
        record = self._judge([{"trajectory": error} for error, _ in outcomes])
        return {**record, **figures, "gradient_norm": gradient.norm().item()}

    def free_run(self, steps: int, between_windows: Callable[[], None] = lambda: None) -> dict[str, Any]:
        """The loss and the errors with the weights frozen, over the last three quarters of `steps`.

        While it trains, the optimiser steers the flows like a controller and flatters the closure. This does not.
        Trajectories are judged on the validation part of their data.
        """
        windows = max(1, steps // self.method.window)
        self._free_dts.clear()
        for index in range(windows):
            between_windows()
            for batch, sample in zip(self.batches, self._window(self.method.window), strict=True):
                batch.remember(sample, 1 - 1 / max(1, index - windows // 4 + 1))
            self._free_dts.append([dt for dts in self._dts(self.batches) for dt in dts])
        return self._judge(self.crew.map(TrajectoryBatch.validate, self.trajectory_batches))

    def dt_plus(self) -> list[float]:
        """Each flow's mean time step in the last free run, then each trajectory's, in its wall units."""
        steps = map(fmean, zip(*self._free_dts, strict=True))
        scaled = [
            dt * flow.reference.re_tau / flow.reference.bulk_velocity
            for dt, flow in zip(steps, self.flows, strict=True)
        ]
        for trajectory, dts in zip(self.trajectories, self._dts(self.trajectory_batches), strict=True):
            data = trajectory.data.description
            scaled.append(dts[0] * data.re_tau**2 * data.viscosity)
        return scaled

    def _dts(self, batches: Sequence[Batch | TrajectoryBatch]) -> list[list[float]]:
        return self.crew.collect(lambda batch: batch.rollout.dt.tolist(), batches)

    def _gradient(self, batch: Batch | TrajectoryBatch) -> Tensor:
        if isinstance(batch, Batch):
            return batch.gradient(self.method.tolerances, self.method.adjoint_decay)
        return batch.gradient(self.iteration, self.method.adjoint_decay)

    def _window(self, steps: int) -> list[Sample]:
        for _ in range(ATTEMPTS):
            samples = self.crew.map(partial(Batch.advance, steps=steps), self.batches)
            failures = self.crew.collect(Batch.rewind_failures, self.batches)
            failed = [batch.flows[index] for batch, each in zip(self.batches, failures, strict=True) for index in each]
            if not failed:
                return samples
            self.blow_ups += len(failed)
            steps = max(1, steps // 2)  # dt then follows the flow more closely
        raise FloatingPointError(
            f"the training flow for {failed[0].reference.name} on {failed[0].modes} modes keeps blowing up: "
            "lower its cfl or the learning rate"
        )

    def _judge(self, forecasts: Sequence[dict[str, float]]) -> dict[str, Any]:
        """The loss of the running statistics and of each trajectory's errors, and a list for each kind of error."""
        loss, columns = 0.0, {}
        if self.batches:
            judged = [batch.loss(batch.running, self.method.tolerances) for batch in self.batches]
            losses, errors = zip(*judged, strict=True)
            loss = torch.stack(losses).sum().item()
            for name, column in zip(Errors._fields, zip(*errors, strict=True), strict=True):
                columns[name] = torch.cat(column).tolist()
        for batch, forecast in zip(self.trajectory_batches, forecasts, strict=True):
            loss += batch.loss(forecast["trajectory"])
            for name, error in forecast.items():
                columns.setdefault(name, []).append(error)
        return {
            "iteration": self.iteration,
            "loss": loss / self.total_weight,
            "blow_ups": self.blow_ups,
            **{name: [round(each, 5) for each in column] for name, column in columns.items()},
        }
