"""Where the mean flow is heading: the cure for the short sight of short windows.

The mean profile takes tens of h / U_b to answer a change of the closure, far longer than chaos lets an adjoint run.
The shear stress answers within a window, and a steady flow must have a total stress of -tau_w y. One Newton step on
that balance, with the reference's own ratio of shear to stress, predicts the settled flow:

    dU_eq/dy = dU/dy + ratio(y) (-tau_eq y - total stress(y)),   with tau_eq such that the flow rate is kept.

It is linear in the sampled statistics and changes nothing in a steady flow, so it moves no optimum.
Large eddies too answer more slowly than small ones, so their share of the spectra's gradient is raised.
"""

import numpy as np
from torch import Tensor

from eddywall.closure.training.rollout import Sample
from eddywall.solver.grid import Grid

# Turbulent stress grows faster than in proportion to the shear.
STRESS_EXPONENT = 1.5


class Equilibrium:
    def __init__(self, grid: Grid, mean_u: Tensor, wall_stress: Tensor) -> None:
        """`mean_u` [flow, y] and `wall_stress` [flow] are the references'."""
        self.integration, self.weights, self.y = grid.tensor(grid.axis.integral.T), grid.weights, grid.y.flatten()
        shear = grid.tensor(np.gradient(mean_u.cpu().numpy(), grid.points, axis=-1))
        self.ratio = (shear / (-self.y * wall_stress[:, None])).nan_to_num(0, 0, 0).abs() / STRESS_EXPONENT
        self.slowness = [grid.tensor(np.sqrt(0.6 / (np.linspace(0, 1, n // 2) + 0.12))) for n in grid.modes[::2]]
        self.top_coefficient, self.top_mode = map(grid.tensor, grid.axis.unbalanced_mode())
        self.unit_change = self._velocity_change(-self.y)

    def __call__(self, sample: Sample) -> Sample:
        """`sample` with the wall stress and the mean velocity that it is heading for."""
        top = sample.total_stress @ self.top_coefficient
        stress = (sample.total_stress - sample.total_stress.flip(-1)) / 2 - top[:, None] * self.top_mode
        change = self._velocity_change(-stress)
        drive = -(change @ self.weights) / (self.unit_change @ self.weights)
        wall_stress, mean_u = drive - top, sample.mean_u + change + drive[:, None] * self.unit_change
        spectrum_x, spectrum_z = (
            spectrum.detach() + slowness * (spectrum - spectrum.detach())
            for spectrum, slowness in zip((sample.spectrum_x, sample.spectrum_z), self.slowness, strict=True)
        )
        return sample._replace(wall_stress=wall_stress, mean_u=mean_u, spectrum_x=spectrum_x, spectrum_z=spectrum_z)

    def _velocity_change(self, stress: Tensor) -> Tensor:
        return (self.ratio * stress) @ self.integration
