"""A run's average, folded about the centre line and scaled to wall units."""

from dataclasses import dataclass

import numpy as np

from eddywall.postprocess.profiles import fold, spectra_at, wall_distances
from eddywall.postprocess.references.reference import ReferenceFlow
from eddywall.postprocess.statistics import Averages, Statistics


@dataclass(frozen=True)
class WallUnits:
    """An average in the wall units of `reference`, or in its own without one.

    The reference's u_tau is the run's bulk velocity over the reference's U_b+, whatever units the run used.
    """

    statistics: Statistics
    average: Averages
    reference: ReferenceFlow | None = None

    @property
    def friction_velocity(self) -> float:
        if self.reference is None:
            return float(np.sqrt(self.average.wall_shear_stress))
        return self.average.bulk_velocity / self.reference.bulk_velocity

    @property
    def re_tau(self) -> float:
        return self.friction_velocity / self.statistics.viscosity if self.reference is None else self.reference.re_tau

    @property
    def wall_distance(self) -> np.ndarray:
        """In h."""
        return wall_distances(self.statistics.y)

    @property
    def mean_u(self) -> np.ndarray:
        return self._fold(self.average.mean_u) / self.friction_velocity

    @property
    def variances(self) -> np.ndarray:
        """[3, wall distance]."""
        return np.maximum(self._fold(self.average.variances), 0) / self.friction_velocity**2

    @property
    def shear_stresses(self) -> np.ndarray:
        """The viscous, resolved and subgrid parts nu dU/dy, -uv and -tau_xy of the total: [3, wall distance]."""
        average = self.average
        parts = [self.statistics.viscosity * average.mean_shear, -average.uv, -average.subgrid_stress[3]]
        return self._fold(np.stack(parts), parity=-1) / self.friction_velocity**2

    def spectra(self, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Energy per mode [3, height, k] in x and in z, at these wall distances."""
        y, scale = self.statistics.y, self.friction_velocity**2
        return (
            spectra_at(y, self.average.spectrum_x / scale, heights),
            spectra_at(y, self.average.spectrum_z / scale, heights),
        )

    def _fold(self, values: np.ndarray, parity: int = 1) -> np.ndarray:
        return fold(self.statistics.y, values, self.wall_distance, parity=parity)
