"""Converts between Dedalus's fields and the columns [y, kz, kx] that the rest of the solver uses.

Dedalus holds the coefficients of cos(k x) and -sin(k x) side by side, in x and in z. It divides kx
among the ranks just as columns do, so nothing here communicates.
"""

import numpy as np
import torch
from torch import Tensor

from eddywall.solver.dedalus_backend.domain import Domain, Operand
from eddywall.solver.fourier import multiplicity
from eddywall.solver.grid import Grid


class Columns:
    """Reads and writes fields after Dedalus's transform in y, and before those in z and x."""

    def __init__(self, domain: Domain, grid: Grid) -> None:
        self.layout = domain.distributor.layouts[1]
        exponentials = _exponentials(grid.modes[2])
        weight = multiplicity(grid.kx)[grid.kx_block, None, None].cpu()
        self.from_dedalus = torch.from_numpy(exponentials) / weight
        self.to_dedalus = torch.from_numpy(np.linalg.pinv(exponentials)) * weight

    def read(self, field: Operand) -> Tensor:
        """A field's values, as complex128 columns on the CPU."""
        cosine, sine = torch.from_numpy(field[self.layout]).unflatten(0, (-1, 2)).unbind(1)
        return (self.from_dedalus @ torch.complex(cosine, sine)).permute(2, 1, 0)

    def write(self, field: Operand, columns: Tensor) -> None:
        """Set a field from complex128 columns on the CPU."""
        pairs = torch.view_as_real(self.to_dedalus @ columns.permute(2, 1, 0).contiguous())
        field.preset_layout(self.layout)
        torch.from_numpy(field.data).unflatten(0, (-1, 2)).copy_(pairs.permute(0, 3, 1, 2))


def _exponentials(size: int) -> np.ndarray:
    """Coefficients of cos(k z) and -sin(k z) to those of exp(i k z), in FFT order: [size, size]."""
    matrix = np.zeros((size, size), dtype=np.complex128)
    matrix[0, 0] = 1
    for k in range(1, size // 2):
        matrix[k, 2 * k : 2 * k + 2] = 0.5, 0.5j
        matrix[-k, 2 * k : 2 * k + 2] = 0.5, -0.5j
    return matrix
