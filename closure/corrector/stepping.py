"""One step of the corrected flow, for training and for runs alike."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from eddywall.closure.corrector.bare_solver import BareSolver
from eddywall.solver.fourier import to_grid, to_modes

type Network = Callable[[Tensor], tuple[Tensor, Tensor]]


def correct(
    network: Network, solver: BareSolver, velocity: Tensor, generator: torch.Generator | None = None
) -> tuple[Tensor, Tensor]:
    """Correct a whole `velocity` [3, ..., y, kz, kx] that the bare solver has just stepped.

    The result is solenoidal, at the channel's flow rate. With it comes the standard deviation of this step's error,
    [3, ..., y, z, x]. With a `generator`, noise of that size is added first.
    """
    values = to_grid(velocity)
    outputs = network(values.reshape(3, -1, *values.shape[-3:]).transpose(0, 1))
    mean, sigma = (each.transpose(0, 1).reshape(values.shape) for each in outputs)
    if generator is not None:
        noise = torch.randn(mean.shape, generator=generator, device=generator.device, dtype=torch.float32)
        mean = mean + sigma * noise.to(mean)
    return solver.constrain(to_modes(mean)), sigma


def forecast(network: Network, solver: BareSolver, velocity: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The mean and sigma after each step, without end: [3, ..., y, z, x].

    A subgrid error changes little from one step to the next, so the steps' sigmas add, not their squares.
    """
    sigma: Tensor | float = 0.0
    while True:
        velocity, added = correct(network, solver, solver.step(velocity))
        sigma = added + sigma
        yield to_grid(velocity), sigma
