"""A run in which a state corrector follows every step of the bare solver."""

from contextlib import ExitStack

import numpy as np
import torch
from scipy.optimize import brentq

from eddywall.closure.corrector.bare_solver import BareSolver, WallFreeAxis
from eddywall.closure.corrector.stepping import correct
from eddywall.closure.corrector.storage import Corrector
from eddywall.closure.operators.spectral import held_multipliers
from eddywall.solver.chebyshev import Array
from eddywall.solver.engine import TorchEngine
from eddywall.solver.flow import law_of_the_wall
from eddywall.solver.periodic.grid import PeriodicGrid
from eddywall.solver.ranks import Ranks
from eddywall.solver.simulation import Simulation

POINTS_IN_A_CELL = 32


class LearnedWallAxis(WallFreeAxis):
    """The network supplies drag and drive as one, so the wall stress can only be estimated."""

    def viscous_wall_stress(self, viscosity: float, mean_u: Array) -> float:
        """That for which the law of the wall has the flow's mean velocity in the first cell."""
        velocity = abs(mean_u[self.is_fluid][[0, -1]].mean())
        distances = (np.arange(POINTS_IN_A_CELL) + 0.5) * self.cell / POINTS_IN_A_CELL

        def excess(friction_velocity: float) -> float:
            return friction_velocity * law_of_the_wall(distances * friction_velocity / viscosity).mean() - velocity

        return brentq(excess, 0, velocity + 10 * viscosity / self.cell, xtol=1e-15) ** 2


class CorrectedSimulation(Simulation):
    """The ranks share the solver's step. The network mixes all points, so each rank applies it to the whole field.

    A `draw` picks weights from the posterior, and adds the predicted noise at every step.
    """

    def __init__(
        self, corrector: Corrector, draw: int | None, *, ranks: Ranks, dtype: torch.dtype, device: torch.device
    ) -> None:
        problem = corrector.discretisation
        axis = LearnedWallAxis(problem.modes[1], problem.solid_cells)
        grid = PeriodicGrid(problem.modes, problem.box, axis, ranks=ranks, dtype=dtype, device=device)
        super().__init__(TorchEngine(grid, problem.flow(), problem.time_scheme()))
        self.network, self.draw = corrector.network(draw).to(device, dtype), draw
        self.whole = BareSolver(problem, device, dtype)
        self._held = ExitStack()
        self._held.enter_context(held_multipliers(self.network))

    @torch.no_grad()
    def step(self, dt: float) -> None:
        super().step(dt)
        self.closure_calls += 1
        noise = None if self.draw is None else torch.Generator().manual_seed(hash((self.draw, self.closure_calls)))
        velocity = self.velocity()
        if self.grid.ranks.size > 1:
            velocity = torch.cat(self.grid.ranks.share(velocity.cpu()), dim=-1).to(velocity.device)
        self.engine.set_velocity(correct(self.network, self.whole, velocity, noise)[0][..., self.grid.kx_block])

    def gate_profile(self) -> tuple[list[str], np.ndarray]:
        """The experts' names, and their gates [expert, y] at the axis's heights."""
        gates = self.network.gates().cpu().double().numpy() @ self.grid.axis.to_heights.T
        names = [*(f"expert {index + 1}" for index in range(self.network.design.experts)), "zero expert"]
        return names[: len(gates)], gates
