"""Time schemes that are implicit in the viscous term L and explicit in the rest, N."""

from typing import NamedTuple


class Stage(NamedTuple):
    """(x' - x) / dt = L (alpha x + beta x') + gamma N(x) + zeta N(previous x)."""

    alpha: float
    beta: float
    gamma: float
    zeta: float


type Scheme = tuple[Stage, ...]

# The Runge-Kutta scheme of Spalart, Moser & Rogers (1991).
SPALART_MOSER_ROGERS = (
    Stage(29 / 96, 37 / 160, 8 / 15, 0.0),
    Stage(-3 / 40, 5 / 24, 5 / 12, -17 / 60),
    Stage(1 / 6, 1 / 6, 3 / 4, -5 / 12),
)


def euler(substeps: int) -> Scheme:
    """Forward Euler acts on advection as a negative viscosity of u^2 dt / 2, so a step needs several."""
    return (Stage(0.0, 1 / substeps, 1 / substeps, 0.0),) * substeps
