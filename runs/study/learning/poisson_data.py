"""Sources and solutions of the nonlinear Poisson equation, on the points of a periodic grid around the domain."""

from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from eddywall.closure.checked import Natural, Positive
from eddywall.runs.settings import Section
from eddywall.runs.study.learning.pairs import Split, write_arrays
from eddywall.runs.study.learning.problems.finite_elements import PoissonSolver, in_missing_quarter, three_quarter_disk
from eddywall.runs.study.learning.problems.gaussian_process import GaussianProcess
from eddywall.runs.study.learning.study import Scores, Stopped

PERIOD = 2.4
TOLERATED_FAILURES = 20  # beyond one for each solved draw


class PoissonData(Section):
    samples: Split
    points: Annotated[int, Field(ge=8, strict=True)]  # of the grid, each way
    mesh_size: Annotated[Positive, Field(le=0.25)] = 0.025
    length: Annotated[Positive, Field(ge=0.01)] = 0.2
    deviation: Positive = 2.0
    seed: Natural = 0

    def mask(self) -> Tensor:
        """The grid's points within the mesh, whose chords cut the circle."""
        grid = grid_points(self.points)
        return torch.from_numpy((np.hypot(*grid) < 1 - self.mesh_size**2 / 4) & ~in_missing_quarter(*grid))

    def generate(self, folder: Path, stopped: Stopped) -> Scores | None:
        """Fields are [y, x], and zero outside the mask. A draw with no solution is counted and replaced."""
        mesh, grid = three_quarter_disk(self.mesh_size), grid_points(self.points)
        mask = self.mask().numpy()
        solver, process = PoissonSolver(mesh), GaussianProcess(self.length, np.hstack([mesh.p, grid[:, mask]]))
        probes, random = solver.basis.probes(grid[:, mask]).tocsr(), np.random.default_rng(self.seed)
        fields, solved, failed = np.zeros((3, sum(self.samples), *mask.shape), dtype=np.float32), 0, 0
        while solved < sum(self.samples):
            if stopped():
                return None
            source, at_grid = np.split(self.deviation * process.draw(random), [mesh.nvertices])
            if (solution := solver.solve(source)) is not None:
                fields[:, solved, mask] = at_grid, probes @ solution, probes @ solver.solve_linear(source)
                solved += 1
            elif (failed := failed + 1) > solved + TOLERATED_FAILURES:
                raise ValueError(f"data.deviation: at {self.deviation:g} most sources have no solution; lower it")
        write_arrays(folder, inputs=fields[0], outputs=fields[1], linear=fields[2], split=self.samples, mask=mask)
        return {"samples": solved, "draws_without_a_solution": failed, "points_in_the_domain": int(mask.sum())}


def grid_points(points: int) -> np.ndarray:
    """The centres of the torus's cells: [x and y, y, x]."""
    line = (np.arange(points) - (points - 1) / 2) * PERIOD / points
    return np.stack(np.meshgrid(line, line))
