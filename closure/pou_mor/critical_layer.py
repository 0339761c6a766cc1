"""A viscosity for streamwise waves that are too short for the wall-normal grid.

A wave kx in a shear S has a critical layer of thickness (nu / kx S)^(1/3). Where the points in y lie further apart than
that, such waves grow in the buffer layer and raise the skin friction. A viscosity of order kx S dy^3 resolves it.
"""

import math

import torch
from torch import Tensor

from eddywall.closure.pou_mor.gates import unresolved_share
from eddywall.closure.pou_mor.position import FEATURES, Position, perceptron
from eddywall.solver.closure import ResolvedFlow

SIZE, TOP_Y_PLUS = 0.2, 60.0
# The experts cope alone down to this dx+, times the cube of the first Chebyshev point's y+.
FINEST_DX_PLUS = 285.0


class CriticalLayer(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.amplitude = perceptron(FEATURES, 6, 1)

    def forward(self, flow: ResolvedFlow, position: Position) -> Tensor:
        """The viscosity at the cut-off in x, to which it rises in proportion to kx: [..., y, 1]."""
        grid = flow.grid
        dx, dy, distance, wall_unit = (each[..., 0] for each in (grid.dx, flow.dy, flow.wall_distance, flow.wall_unit))
        first_y_plus = (1 - math.cos(math.pi / (2 * grid.modes[1]))) / wall_unit
        finest = FINEST_DX_PLUS * first_y_plus**3 * wall_unit
        need = (1 - dx / finest.maximum(dx)) * unresolved_share(position)
        amplitude = SIZE * torch.exp(2 * torch.tanh(self.amplitude(position.features) / 2))
        near_wall = torch.exp(-((distance / (TOP_Y_PLUS * wall_unit)) ** 2))
        shear = flow.shear_hat[0, ..., 0, :1].real.abs()
        return amplitude * need * near_wall * (math.pi / dx) * shear * dy**3
