"""A filtered DNS on a corrector's grid, split by time."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from eddywall.closure.corrector.bare_solver import BareSolver, Discretisation
from eddywall.closure.training.data_set import DataSet
from eddywall.solver import chebyshev
from eddywall.solver.grid import along_y
from eddywall.solver.truncation import truncate

type Part = Literal["train", "validation", "test"]

GAP_SHARE = 1 / 15  # of the set's validation frames, left out between our validation and test parts


def cell_averages(gauss_points: int, ny: int, solid_cells: int) -> chebyshev.Array:
    """From a polynomial's values on the Gauss points to its exact mean in each cell, or 0 in the solid: [ny, point]."""
    faces = np.linspace(-1, 1, ny - 2 * solid_cells + 1)
    means = np.diff(chebyshev.interpolation(gauss_points, faces, derivative=-1), axis=0) / np.diff(faces)[:, None]
    return np.pad(means, ((solid_cells, solid_cells), (0, 0)))


class Series:
    """Frames one step apart, read from the file as they are needed.

    The set's validation part is cut in two. The earlier chooses weights and calibrates, and the later is for tests.
    """

    def __init__(self, data: DataSet, discretisation: Discretisation, device: torch.device) -> None:
        self.data, self.discretisation = data, discretisation
        self.solver = BareSolver(discretisation, device, torch.float32)
        averages = cell_averages(data.description.modes[1], discretisation.modes[1], discretisation.solid_cells)
        self.averages = self.solver.grid.tensor(averages)
        self.stride = round(discretisation.dt / data.description.interval)
        later = data.length("validation")
        each = math.floor(later * (1 - GAP_SHARE) / 2)
        self.numbers = {"train": range(data.length("train")), "validation": range(each)}
        self.numbers["test"] = range(later - each, later)

    def starts(self, part: Part, steps: int) -> range:
        """The frames at which a window of `steps` can begin."""
        starts = self.numbers[part][: -steps * self.stride]
        if not starts:
            raise ValueError(
                f"the {part} part of {self.data.name} has {len(self.numbers[part])} frames, "
                f"too few for {steps} steps of {self.stride}"
            )
        return starts

    def spread_starts(self, part: Part, steps: int, count: int) -> list[int]:
        """Up to `count` starts, evenly spread."""
        starts = self.starts(part, steps)
        return sorted({starts[round(index)] for index in np.linspace(0, len(starts) - 1, count)})

    def frames(self, part: Part, starts: list[int], step: int = 0) -> Tensor:
        """States of the bare solver, `step` steps after each start: [3, start, y, kz, kx]."""
        numbers = [start + step * self.stride for start in starts]
        stored = self.data.frames("train" if part == "train" else "validation", numbers)
        coarse = truncate(stored, *self.discretisation.modes[::2]).to(self.averages.device)
        return self.solver.constrain(along_y(self.averages, coarse))

    def training_values(self) -> int:
        """How many distinct numbers the training part holds."""
        return 3 * math.prod(self.discretisation.modes) * len(self.numbers["train"]) // self.stride
