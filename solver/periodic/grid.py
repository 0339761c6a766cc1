"""A grid that is uniform and periodic in y too, and the solids in it."""

from typing import Any

from numpy.typing import ArrayLike
from torch import Tensor

from eddywall.solver.fourier import multiplicity, to_grid, to_modes
from eddywall.solver.grid import Grid
from eddywall.solver.periodic.axis import PeriodicAxis
from eddywall.solver.periodic.mask import Mask, mask_planes


class PeriodicGrid(Grid):
    """The `axis` holds the plane walls, if there are any, and `mask` adds obstacles of any shape."""

    axis: PeriodicAxis

    def __init__(
        self, modes: tuple[int, int, int], box: ArrayLike, axis: PeriodicAxis, mask: Mask | None = None, **where: Any
    ) -> None:
        super().__init__(modes, box, axis=axis, **where)
        strength = axis.penetration**-2
        self.walls = self.tensor(strength * axis.mask)[:, None, None]
        self.largest_penalty = strength * float(axis.mask.max() if mask is None else 1)
        self.obstacles = None
        if mask is not None:
            planes = self.tensor(strength * mask_planes(mask, modes, self.box, axis, self.y_block))
            self.obstacles = (planes - self.walls[self.y_block]).relu()
            coefficients = self.transpose.to_columns(to_modes(self.obstacles)).conj()
            self._obstacle_weights = coefficients * multiplicity(self.kx)[self.kx_block] * axis.cell / 2

    def penalty(self, velocity: Tensor) -> Tensor:
        """mask u / (viscosity eta). Both are columns."""
        penalty = self.walls * velocity
        if self.obstacles is None:
            return penalty
        values = self.obstacles * to_grid(self.transpose.to_planes(velocity))
        return penalty + self.transpose.to_columns(to_modes(values))

    def obstacle_slope(self, u: Tensor) -> Tensor:
        if self.obstacles is None:
            return super().obstacle_slope(u)
        return self.ranks.sum((self._obstacle_weights * u).real.sum((-3, -2, -1)))
