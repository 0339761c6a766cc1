"""The physical parameters of a channel flow, in units of the half-height and the bulk velocity."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq


@dataclass(frozen=True)
class Flow:
    """A flow driven by `pressure_gradient` (-dP/dx), or without one held at a bulk velocity of 1.

    The grid travels downstream at `frame_velocity`, which lengthens the stable time step.
    Velocities are always those that the walls see.
    """

    viscosity: float | np.ndarray
    pressure_gradient: float | None = None
    frame_velocity: float = 0.65

    @classmethod
    def at_friction_reynolds(cls, re_tau: float) -> Flow:
        """The pressure-driven flow at `re_tau`, scaled so that its turbulent bulk velocity is close to 1."""
        friction_velocity = 1 / estimated_bulk_velocity(re_tau)
        return cls(viscosity=friction_velocity / re_tau, pressure_gradient=friction_velocity**2)


def law_of_the_wall(y_plus: np.ndarray) -> np.ndarray:
    """U+, by Reichardt's formula."""
    return np.log1p(0.41 * y_plus) / 0.41 + 7.8 * (1 - np.exp(-y_plus / 11) - y_plus / 11 * np.exp(-y_plus / 3))


def estimated_bulk_velocity(re_tau: float) -> float:
    """U_b / u_tau from the logarithmic friction law, or the laminar law where that gives less."""
    return min(2.48 * math.log(max(re_tau, 1.0)) + 2.83, re_tau / 3)


def estimated_friction_reynolds(re_bulk: float) -> float:
    """The Re_tau at which `estimated_bulk_velocity` gives `re_bulk`."""
    return brentq(lambda re_tau: re_tau * estimated_bulk_velocity(re_tau) - re_bulk, 0, re_bulk + 3)
