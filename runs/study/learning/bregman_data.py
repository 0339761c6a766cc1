"""The two problems on which deep operators are compared: a field, and the same field some time later."""

import math
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import Field, model_validator

from eddywall.closure.checked import Natural, Positive
from eddywall.closure.operators.processes import choose_device
from eddywall.closure.operators.supervised import relative_errors
from eddywall.runs.settings import Section
from eddywall.runs.study.learning.pairs import Split, write_arrays
from eddywall.runs.study.learning.problems.burgers import random_waves, solve_burgers, wave_values
from eddywall.runs.study.learning.problems.kolmogorov import KolmogorovFlow, truncated
from eddywall.runs.study.learning.study import Scores, Stopped

Points = Annotated[int, Field(ge=12, multiple_of=2, strict=True)]


class BurgersData(Section):
    samples: Split
    points: Points
    viscosity: Annotated[Positive, Field(ge=1e-6)] = 0.002
    time: Annotated[Positive, Field(ge=1e-3)] = 0.5
    seed: Natural = 0

    def generate(self, folder: Path, device: str, stopped: Stopped) -> Scores | None:
        random, x = np.random.default_rng(self.seed), np.arange(self.points) / self.points
        inputs, outputs = np.zeros((2, sum(self.samples), self.points), dtype=np.float32)
        for index in range(len(inputs)):
            if stopped():
                return None
            waves = random_waves(random)
            inputs[index], outputs[index] = wave_values(waves, x), solve_burgers(waves, x, self.viscosity, self.time)
        write_arrays(folder, inputs=inputs, outputs=outputs, split=self.samples)
        return {"samples": len(inputs), "error_of_persistence": _persistence(inputs, outputs)}


class NavierStokesData(Section):
    trajectories: Split
    pairs: Annotated[int, Field(ge=1, strict=True)]  # from each trajectory, end to end
    points: Points
    solver_modes: Points
    viscosity: Positive = 1 / 500
    spin_up: Positive = 100.0
    time: Positive = 0.5
    seed: Natural = 0

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        if self.points > self.solver_modes:
            raise ValueError(f"points: {self.points} is more than the {self.solver_modes} solver_modes")
        return self

    def generate(self, folder: Path, device: str, stopped: Stopped) -> Scores | None:
        """Each trajectory belongs to one split."""
        count, where = sum(self.trajectories), choose_device(device)
        flow = KolmogorovFlow(self.solver_modes, self.viscosity, count, where)
        noise = np.random.default_rng(self.seed).normal(size=(count, self.solver_modes, self.solver_modes))
        vorticity, frames, stretches = flow.grid.tensor(noise), [], math.ceil(self.spin_up)
        for duration in [self.spin_up / stretches] * stretches + [self.time] * self.pairs:
            if stopped():
                return None
            vorticity = flow.advance(vorticity, duration)
            frames.append(truncated(vorticity, self.points).cpu())
        kept = torch.stack(frames[stretches - 1 :], dim=1)
        inputs, outputs = kept[:, :-1].flatten(0, 1).numpy(), kept[:, 1:].flatten(0, 1).numpy()
        write_arrays(folder, inputs=inputs, outputs=outputs, split=np.multiply(self.trajectories, self.pairs))
        return {"samples": len(inputs), "error_of_persistence": _persistence(inputs, outputs)}


def _persistence(inputs: np.ndarray, outputs: np.ndarray) -> float:
    return relative_errors(torch.from_numpy(inputs), torch.from_numpy(outputs)).mean().item()
