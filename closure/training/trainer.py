"""Fits a closure to published statistics and to filtered DNS, one window of every flow and data set at a time."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from eddywall.closure.training.batch import ATTEMPTS, Batch, TrainingFlow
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
        device: torch.device,
    ) -> None:
        self.closure, self.method, self.device = closure.to(device, torch.float32), method, device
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
        self.total_weight = sum(flow.weight for flow in flows) + sum(each.weight for each in trajectories)
        self.optimiser = Soap(closure.trainable(), weight_decay=method.weight_decay)
        self.iteration, self.blow_ups = 0, 0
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
        for batch, sample in zip(self.batches, self._window(method.window), strict=True):
            batch.remember(sample, method.memory)
        batches: list[Batch | TrajectoryBatch] = [*self.trajectory_batches, *self.batches]
        gradients = self._for_each(batches, self._gradient)
        self.blow_ups += sum(batch.blow_ups for batch in self.trajectory_batches)
        gradient = torch.stack(gradients).sum(0) / self.total_weight
        parameters = self.closure.trainable()
        for parameter, part in zip(parameters, gradient.split([each.numel() for each in parameters]), strict=True):
            parameter.grad = part.view_as(parameter)

        cosine = (1 + math.cos(math.pi * self.iteration / method.iterations)) / 2
        self.iteration += 1
        self.optimiser.param_groups[0]["lr"] = method.learning_rate * min(self.iteration / WARM_UP_ITERATIONS, cosine)
        self.optimiser.step()
        record = self._judge([{"trajectory": batch.error} for batch in self.trajectory_batches])
        return {**record, "gradient_norm": gradient.norm().item()}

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
            self._free_dts.append([dt for batch in self.batches for dt in batch.rollout.dt.tolist()])
        return self._judge(self._for_each(self.trajectory_batches, TrajectoryBatch.validate))

    def dt_plus(self) -> list[float]:
        """Each flow's mean time step in the last free run, then each trajectory's, in its wall units."""
        steps = map(fmean, zip(*self._free_dts, strict=True))
        scaled = [
            dt * flow.reference.re_tau / flow.reference.bulk_velocity
            for dt, flow in zip(steps, self.flows, strict=True)
        ]
        for batch in self.trajectory_batches:
            data = batch.trajectory.data.description
            scaled.append(batch.rollout.dt[0].item() * data.re_tau**2 * data.viscosity)
        return scaled

    def _gradient(self, batch: Batch | TrajectoryBatch) -> Tensor:
        if isinstance(batch, Batch):
            return batch.gradient(self.method.tolerances, self.method.adjoint_decay)
        return batch.gradient(self.iteration, self.method.adjoint_decay)

    def _window(self, steps: int) -> list[Sample]:
        for _ in range(ATTEMPTS):
            samples = self._run(steps)
            failed = [flow for batch in self.batches for flow in batch.rewind_failures()]
            if not failed:
                return samples
            self.blow_ups += len(failed)
            steps = max(1, steps // 2)  # dt then follows the flow more closely
        raise FloatingPointError(
            f"the training flow for {failed[0].reference.name} on {failed[0].modes} modes keeps blowing up: "
            "lower its cfl or the learning rate"
        )

    def _run(self, steps: int) -> list[Sample]:
        return self._for_each(self.batches, lambda batch: batch.rollout.run(steps))

    def _for_each[Worker: Batch | TrajectoryBatch, Result](
        self, batches: Sequence[Worker], work: Callable[[Worker], Result]
    ) -> list[Result]:
        """The batches work side by side: each on its own stream of a GPU, or on the threads of a CPU."""
        if self.device.type == "cpu":
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
                return list(threads.map(work, batches))
        torch.cuda.synchronize(self.device)
        results = []
        for batch in batches:
            with batch.rollout.stream:
                results.append(work(batch))
        torch.cuda.synchronize(self.device)
        return results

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
