"""Bregman layers for the hidden field of the experts' pointwise network: z' = z + W s(z) + K s(z) + b.

s is softplus in its sharp limit, which scales with the flow as a viscosity must. K is a real multiplier, even in kx
and kz, so the closure keeps its symmetries. A new layer is the identity.
"""

import torch
from torch import Tensor

from eddywall.closure.pou_mor.multipliers import wavenumber_features
from eddywall.closure.pou_mor.position import perceptron
from eddywall.solver.fourier import to_grid, to_modes
from eddywall.solver.grid import Grid


class BregmanLayer(torch.nn.Module):
    def __init__(self, width: int, multiplier_width: int) -> None:
        super().__init__()
        self.weight, self.bias = (torch.nn.Parameter(torch.zeros(width, columns)) for columns in (width, 1))
        self.multiplier = perceptron(3, multiplier_width, width)

    def table(self, grid: Grid) -> Tensor:
        """K on one grid: [channel, kz, kx]."""
        return self.multiplier(wavenumber_features(grid).inputs).T.unflatten(-1, (grid.modes[2], -1))

    def forward(self, dual: Tensor, table: Tensor, q: Tensor) -> Tensor:
        """z [plane, channel, point], which has the scale `q` [plane, 1]."""
        field = dual.relu()
        spread = to_grid(table * to_modes(field.unflatten(-1, (table.shape[-2], -1)))).flatten(-2)
        return dual + self.weight @ field + spread + self.bias * q[:, None]
