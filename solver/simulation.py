"""A back end and a closure, stepped together."""

import math

import torch
from torch import Tensor

from eddywall.solver.closure import Closure
from eddywall.solver.cuda_graph import graphed
from eddywall.solver.engine import Engine, TorchEngine
from eddywall.solver.fourier import to_grid
from eddywall.solver.subgrid import Subgrid

MOST_MODES_IN_A_GRAPH = 2**22  # beyond this a GPU is kept busy without one


class Simulation:
    """Calls the closure once per step, and holds its force over the stages.

    After a step, `mean_stress` [6, y] and `damping_rate` are this rank's `SubgridForce` values at that step's start.
    """

    @torch.no_grad()
    def __init__(self, engine: Engine, closure: Closure | None = None) -> None:
        self.engine, self.grid, self.flow, self.closure = engine, engine.grid, engine.flow, closure
        grid = self.grid
        self.subgrid = (
            None if closure is None else Subgrid(closure.to(grid.device, grid.dtype), grid, self.flow, frozen=True)
        )
        self.closure_calls = 0
        self.mean_stress, self.damping_rate = grid.tensor([[0.0] * grid.modes[1]] * 6), grid.tensor(0.0)
        self._dt, self._device_dt = math.nan, grid.tensor(0.0)
        is_small = math.prod(grid.modes) <= MOST_MODES_IN_A_GRAPH
        use_graph = engine.fits_cuda_graph and grid.device.type == "cuda" and grid.ranks.size == 1 and is_small
        self._step = graphed(self._advance) if use_graph else self._advance

    def velocity(self) -> Tensor:
        """The present velocity, as columns [3, y, kz, kx]."""
        return self.engine.velocity()

    def velocity_at_points(self, velocity: Tensor | None = None) -> Tensor:
        """The present velocity, or the one given, on this rank's planes of the travelling grid: [3, y, z, x]."""
        return to_grid(self.grid.transpose.to_planes(self.velocity() if velocity is None else velocity))

    def unroll(self, velocity: Tensor, dt: float, steps: int) -> Tensor:
        """`velocity` some steps later, differentiable in it and in the closure's weights. The simulation stays put."""
        if not isinstance(self.engine, TorchEngine) or self.grid.ranks.size > 1:
            raise ValueError("gradients need the torch or the penalized back end, on one rank")
        equations = self.engine.equations
        subgrid = None if self.closure is None else Subgrid(self.closure, self.grid, self.flow)
        state, time_step = equations.state(velocity), equations.time_step(dt)
        for _ in range(steps):
            force = None if subgrid is None else subgrid(equations.velocity(state), dt).force
            state = equations.step(state, time_step, force)
        return equations.velocity(state)

    @torch.no_grad()
    def step(self, dt: float) -> None:
        if dt != self._dt:
            self._dt = dt
            self._device_dt.fill_(dt)
            self.engine.set_dt(dt)
        self._step()
        self.closure_calls += self.subgrid is not None

    def _advance(self) -> None:
        if self.subgrid is None:
            self.engine.advance(None)
            return
        force, mean_stress, damping_rate = self.subgrid(self.engine.velocity(), self._device_dt)
        self.mean_stress.copy_(mean_stress)
        self.damping_rate.copy_(damping_rate)
        self.engine.advance(force)
