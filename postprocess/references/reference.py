"""A reference flow. Velocities are in its wall units and lengths in half-heights h."""

from dataclasses import dataclass

import numpy as np


class ReferenceDataError(ValueError):
    """Reference statistics cannot be read, or are not what they should be."""


@dataclass(frozen=True, kw_only=True)
class ReferenceFlow:
    """The integral figures of a channel flow, which suffice to score skin friction. `bulk_velocity` is U_b+."""

    name: str
    credit: str
    re_tau: float
    bulk_velocity: float

    @property
    def re_bulk(self) -> float:
        """U_b h / nu."""
        return self.re_tau * self.bulk_velocity

    @property
    def skin_friction(self) -> float:
        """C_f = 2 tau_w / U_b^2."""
        return 2 / self.bulk_velocity**2


@dataclass(frozen=True, kw_only=True)
class Spectra:
    """One-sided energy per mode of u, v and w at a few ascending wall distances."""

    heights: np.ndarray
    kx: np.ndarray
    kz: np.ndarray
    x: np.ndarray  # [3, height, kx]
    z: np.ndarray  # [3, height, kz]


@dataclass(frozen=True, kw_only=True)
class Reference(ReferenceFlow):
    """A flow with its profiles, at wall distances that ascend from 0 to 1. One with spectra has variances too."""

    wall_distance: np.ndarray
    mean_u: np.ndarray
    variances: np.ndarray | None = None  # [3, wall distance]
    uv: np.ndarray | None = None
    spectra: Spectra | None = None
