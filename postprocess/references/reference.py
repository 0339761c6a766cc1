"""A reference flow. Velocities are in its wall units and lengths in half-heights h."""

from dataclasses import dataclass

import numpy as np

# Skin friction goes as Re^(-1/4), so this much shifts it by 0.75 %.
RE_BULK_TOLERANCE = 0.03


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

    def fits(self, re_bulk: float) -> bool:
        """Whether a flow at this bulk Reynolds number may be scored against this one."""
        return abs(re_bulk / self.re_bulk - 1) <= RE_BULK_TOLERANCE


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
