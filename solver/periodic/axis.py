"""A uniform periodic y axis, padded with a solid layer that is both walls at once."""

from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from eddywall.solver.axis import Axis
from eddywall.solver.chebyshev import Array
from eddywall.solver.wall_normal import Eigenbasis

# A tanh mask of this width, in penetration lengths, does not displace the wall (Hester, Vasil & Burns 2021).
OPTIMAL_WIDTH = 2.648228
LEAST_WIDTH = 0.5  # in cells


class PeriodicAxis(Axis):
    """`ny` cell centres, of which `solid_cells` lie beyond each wall. Without any, this is a box of height 2.

    The solid exerts the force -mask u / eta, so the flow enters it by about `penetration` = sqrt(viscosity eta).
    """

    def __init__(self, ny: int, solid_cells: int = 0, penetration: float = 1.0) -> None:
        self.cell, self.penetration = 2 / (ny - 2 * solid_cells), penetration
        self.points = np.multiply(np.arange(ny) - (ny - 1) / 2, self.cell)
        self.spacing, self.weights = np.full(ny, self.cell), np.where(self.is_fluid, self.cell / 2, 0)
        self.derivative = self.basis.synthesis[1] @ self.basis.projection[0]
        self.integral = (np.tri(ny) - np.eye(ny) / 2) * 2 * self.weights
        self.mask = self._wall_mask() if solid_cells else np.zeros(ny)
        # Whatever momentum the fluid loses, by any kind of stress, ends as drag in the solid.
        self.wall_slope, self.wall_flux = self.mask * self.cell / (2 * penetration**2), np.zeros(ny)
        # The drag's spike makes the stress ring across the whole channel. This takes that part out.
        drag = np.diag(self.mask) / penetration**2 - np.outer(self.is_fluid, self.wall_slope)
        ringing = np.linalg.pinv(self.derivative, 1e-10) @ drag + np.outer(self.points, self.wall_slope)
        self.balanced_shear = self.derivative - ringing

        self.heights = np.pad(self.points[self.is_fluid], 1, constant_values=(-1, 1))
        offsets = (self.heights[:, None] - self.points) / self.cell
        self.to_heights = np.maximum(1 - abs((offsets + ny / 2) % ny - ny / 2), 0).round(9)
        self.velocity_to_heights = self.to_heights

    @cached_property
    def basis(self) -> Eigenbasis:
        return self.basis_on(len(self.points))

    def basis_on(self, count: int) -> Eigenbasis:
        """The cosines and sines below Nyquist, on `count` equally spaced points."""
        ny = len(self.points)
        indices = np.arange((ny + 1) // 2)
        k = np.concatenate([indices, indices[1:]]) * 2 * np.pi / (ny * self.cell)
        phases = np.repeat([1, -1j], [len(indices), len(indices) - 1])
        waves = phases * np.exp(1j * k * (np.arange(count)[:, None] - (count - 1) / 2) * self.cell * ny / count)
        synthesis = np.stack([((1j * k) ** order * waves).real for order in range(3)])
        norms = count * np.where(k == 0, 1, 0.5)[:, None]
        return Eigenbasis(-(k**2), synthesis, np.stack([synthesis[0].T, -synthesis[1].T]) / norms)

    def unbalanced_mode(self) -> tuple[Array, Array]:
        return np.zeros_like(self.points), np.zeros_like(self.points)

    def _wall_mask(self) -> Array:
        """A smooth step, placed so that laminar flow has its exact flow rate on this grid."""
        basis, width = self.basis, max(OPTIMAL_WIDTH * self.penetration, LEAST_WIDTH * self.cell)

        def mask(shift: float) -> Array:
            return (1 + np.tanh(2 * (abs(self.points) - 1 - shift) / width)) / 2

        def excess_flow_rate(shift: float) -> float:
            drag = basis.projection[0] * mask(shift) @ basis.synthesis[0] / self.penetration**2
            poiseuille = np.linalg.solve(drag - np.diag(basis.eigenvalues), basis.projection[0] @ self.is_fluid)
            return self.weights @ basis.synthesis[0] @ poiseuille - 1 / 3

        return mask(brentq(excess_flow_rate, -0.9, self.points[-1] - 1 + 2 * width, xtol=1e-14))
