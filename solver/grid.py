"""A grid that is Fourier in x and z, and its division among ranks."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from eddywall.solver.axis import Axis, ChebyshevAxis
from eddywall.solver.ranks import Ranks
from eddywall.solver.transpose import Transpose


def along_y(matrix: Tensor, field: Tensor) -> Tensor:
    """A real matrix [rows, y] applied to a complex field [..., y, kz, kx]."""
    product = matrix @ torch.view_as_real(field.resolve_conj()).flatten(-3)
    return torch.view_as_complex(product.unflatten(-1, (*field.shape[-2:], 2)))


class Grid:
    """`modes` (nx, ny, nz) in a `box` (Lx, Lz) of height 2.

    Fields are complex Fourier coefficients [component, ..., y, kz, kx] on the points of the y `axis`, by default
    Chebyshev's, held as columns or as planes (see `transpose`). Every table here broadcasts against them.
    A `box` of shape [flows, 2] makes a batch of flows, which fills the dots.
    """

    largest_penalty = 0.0  # the fastest rate at which a penalized solid damps the flow, per unit viscosity

    def __init__(
        self,
        modes: tuple[int, int, int],
        box: ArrayLike,
        *,
        axis: Axis | None = None,
        ranks: Ranks | None = None,
        dtype: torch.dtype = torch.float64,
        device: torch.device | str = "cpu",
        kx_blocks: list[slice] | None = None,
    ) -> None:
        self.modes, self.box = modes, np.asarray(box, dtype=np.float64)
        self.ranks, self.dtype, self.device = ranks or Ranks(), dtype, torch.device(device)
        nx, ny, nz = modes
        y_blocks, kx_blocks = self.ranks.split(ny), kx_blocks or self.ranks.split(nx // 2)
        self.transpose = Transpose(self.ranks, y_blocks, kx_blocks)
        self.y_block, self.kx_block = y_blocks[self.ranks.rank], kx_blocks[self.ranks.rank]
        self.holds_mean = self.kx_block.start == 0 < self.kx_block.stop

        length_x, length_z = self.per_flow(self.box[..., 0]), self.per_flow(self.box[..., 1])
        self.dx, self.dz = length_x / nx, length_z / nz
        self.kx = self.tensor(np.arange(nx // 2)) * (2 * math.pi / length_x)
        self.kz = self.tensor(np.fft.fftfreq(nz, 1 / nz))[:, None] * (2 * math.pi / length_z)
        self.column_kx = self.kx[..., self.kx_block]

        self.axis = axis = axis or ChebyshevAxis(ny)
        self.points = axis.points
        # A closure takes the points inside a penalized wall for the nearest ones in the fluid.
        self.y = self.tensor(self.points.clip(*axis.heights[[1, -2]]))[:, None, None]
        self.dy = self.tensor(axis.spacing)[:, None, None]
        self.weights, self.derivative = self.tensor(axis.weights), self.tensor(axis.derivative)
        self._wall_slope = self.tensor(axis.wall_slope)

    def tensor(self, values: ArrayLike | Tensor) -> Tensor:
        """`values` in the grid's precision, on its device."""
        return torch.as_tensor(values, dtype=self.dtype, device=self.device)

    def per_flow(self, values: ArrayLike | Tensor) -> Tensor:
        """One number, or one for each flow of a batch, shaped to broadcast against a field."""
        return self.tensor(values)[..., None, None, None]

    def plane_mean(self, columns: Tensor) -> Tensor:
        """The x-z mean of a field held as columns, on every rank: [..., y]."""
        if self.holds_mean:
            return self.ranks.sum(columns[..., 0, 0].real)
        return self.ranks.sum(columns.new_zeros(columns.shape[:-2], dtype=self.dtype))

    def wall_slope(self, profile: Tensor) -> Tensor:
        """The slope of a profile [..., y] away from the wall, averaged over both walls."""
        return profile @ self._wall_slope

    def obstacle_slope(self, u: Tensor) -> Tensor:
        """What the drag on obstacles adds to `wall_slope`, from the columns of u. Every rank calls this."""
        return u.new_zeros(u.shape[:-3], dtype=self.dtype)
