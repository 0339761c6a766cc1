"""The three-stage implicit-explicit Runge-Kutta scheme of Spalart, Moser & Rogers (1991)."""

from typing import NamedTuple


class Stage(NamedTuple):
    """(x' - x) / dt = L (alpha x + beta x') + gamma N(x) + zeta N(previous x)."""

    alpha: float
    beta: float
    gamma: float
    zeta: float


SPALART_MOSER_ROGERS = (
    Stage(29 / 96, 37 / 160, 8 / 15, 0.0),
    Stage(-3 / 40, 5 / 24, 5 / 12, -17 / 60),
    Stage(1 / 6, 1 / 6, 3 / 4, -5 / 12),
)
