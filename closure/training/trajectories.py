"""Windows of a filtered DNS that the LES should follow."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from eddywall.closure.training.batch import ATTEMPTS, resolution_in_wall_units
from eddywall.closure.training.data_set import PARTS, DataSet, Part
from eddywall.closure.training.forecast import BLOWN_UP, Forecast, relative_error
from eddywall.closure.training.unrolling import clip_gradient
from eddywall.solver.channel import Channel
from eddywall.solver.closure import Closure, ResolvedFlow, SubgridStress
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid

TOLERANCE = 0.02  # the error that adds 1 to the loss
VALIDATION_WINDOWS = 32


@dataclass(frozen=True)
class Trajectory:
    data: DataSet
    frames: int  # predicted in a window, after the one that it starts from
    batch: int  # windows in an iteration
    cfl: float
    weight: float = 1.0

    def __post_init__(self) -> None:
        for part in PARTS:
            if (length := self.data.length(part)) <= self.frames:
                raise ValueError(
                    f"frames = {self.frames} needs {self.frames + 1} frames in the {part} part of {self.data.name}, "
                    f"which has {length}"
                )

    @property
    def resolution(self) -> dict[str, float]:
        flow = self.data.description
        return resolution_in_wall_units(flow.re_tau, flow.modes, flow.box)


class NoStress(Closure):
    def forward(self, flow: ResolvedFlow) -> SubgridStress:
        return SubgridStress(
            torch.zeros_like(flow.strain_hat), torch.zeros_like(flow.velocity_hat[0, ..., :1, :1].real)
        )


class TrajectoryBatch:
    """The windows of an iteration follow from the seed and the iteration's number, so resuming needs no record."""

    def __init__(self, closure: Closure, trajectory: Trajectory, *, seed: Sequence[int], device: torch.device) -> None:
        self.trajectory, self.seed, flow = trajectory, seed, trajectory.data.description
        self.grid = Grid(flow.modes, [flow.box] * trajectory.batch, dtype=torch.float32, device=device)
        channel = Channel(self.grid, Flow(np.full(trajectory.batch, flow.viscosity), None, flow.frame_velocity))
        self.rollout = Forecast(closure, channel, self.grid.tensor([trajectory.cfl] * trajectory.batch), flow.interval)
        self.typical_norm = self.grid.tensor(0.0)
        self.error, self.blow_ups = math.nan, 0  # of the last iteration

    def tensors(self) -> dict[str, Tensor]:
        """All that a checkpoint needs."""
        return {"typical_norm": self.typical_norm}

    def loss(self, error: float) -> float:
        return self.trajectory.weight * error / TOLERANCE

    def gradient(self, iteration: int, decay: float) -> Tensor:
        """The clipped gradient of the loss on this iteration's windows. After a blow-up it draws others."""
        trajectory, generator = self.trajectory, np.random.default_rng([*self.seed, iteration])
        self.blow_ups = 0
        for _ in range(ATTEMPTS):
            starts = generator.integers(trajectory.data.length("train") - trajectory.frames, size=trajectory.batch)
            errors = self.rollout.run(self._windows("train", starts))
            if not (failures := int((errors >= BLOWN_UP).sum())):
                self.error = errors.mean().item()
                return clip_gradient(self.loss(1.0) * self.rollout.gradient(decay=decay), self.typical_norm)
            self.blow_ups += failures
        raise FloatingPointError(
            f"the LES that follows {trajectory.data.name} keeps blowing up: lower its cfl or the learning rate"
        )

    def validate(self) -> dict[str, float]:
        """The mean error on fixed windows of the validation part, and that of two forecasts that learn nothing."""
        return {"trajectory": self._validation_error(self.rollout), **self._baselines}

    @cached_property
    def _baselines(self) -> dict[str, float]:
        """Persistence keeps the first frame, and lets it drift with the grid."""
        rollout = self.rollout
        persistence = [
            relative_error(self.grid, first, target) for first, *later in self._validation_windows() for target in later
        ]
        return {
            "persistence": torch.cat(persistence).mean().item(),
            "no_closure": self._validation_error(Forecast(NoStress(), rollout.channel, rollout.cfl, rollout.interval)),
        }

    def _validation_error(self, forecast: Forecast) -> float:
        return torch.cat([forecast.run(frames) for frames in self._validation_windows()]).mean().item()

    def _validation_windows(self) -> Iterable[list[Tensor]]:
        """Spread evenly, and no more than fit end to end, but in whole batches."""
        length, frames, batch = self.trajectory.data.length("validation"), self.trajectory.frames, self.trajectory.batch
        batches = math.ceil(min((length - 1) // frames, VALIDATION_WINDOWS) / batch)
        starts = np.linspace(0, length - 1 - frames, batches * batch).round().astype(int)
        return (self._windows("validation", each) for each in starts.reshape(batches, batch))

    def _windows(self, part: Part, starts: np.ndarray) -> list[Tensor]:
        data, frames = self.trajectory.data, self.trajectory.frames
        return [data.frames(part, starts + offset).to(self.grid.device) for offset in range(frames + 1)]
