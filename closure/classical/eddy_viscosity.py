"""What eddy-viscosity closures share: tau_ij = -2 nu_t S_ij."""

from torch import Tensor

from eddywall.solver.closure import Closure, ResolvedFlow, SubgridStress, contract
from eddywall.solver.fourier import to_modes

TINY = 1e-30


class EddyViscosity(Closure):
    """Subclasses define `viscosity`."""

    def viscosity(self, flow: ResolvedFlow) -> Tensor:
        """nu_t on the grid: [..., y, z, x]."""
        raise NotImplementedError

    def forward(self, flow: ResolvedFlow) -> SubgridStress:
        viscosity = self.viscosity(flow)
        largest = viscosity.amax((-2, -1), keepdim=True)
        return SubgridStress(to_modes(-2 * viscosity * flow.strain), largest * flow.largest_k_squared)


def filter_width(flow: ResolvedFlow) -> Tensor:
    """The cube root of the cell volume."""
    return (flow.grid.dx * flow.dy * flow.grid.dz) ** (1 / 3)


def magnitude(strain: Tensor) -> Tensor:
    """|S| = sqrt(2 S_ij S_ij)."""
    return (2 * contract(strain, strain) + TINY).sqrt()
