"""Smagorinsky's model, with a fixed or a dynamic coefficient."""

import torch
from torch import Tensor

from eddywall.closure.classical.eddy_viscosity import TINY, EddyViscosity, filter_width, magnitude
from eddywall.solver.closure import STRESS_COMPONENTS, ResolvedFlow, contract
from eddywall.solver.fourier import to_grid, to_modes


class Smagorinsky(EddyViscosity):
    """nu_t = (C Delta (1 - exp(-y+ / A+)))^2 |S|, with van Driest's damping."""

    COEFFICIENT, DAMPING_LENGTH = 0.1, 26.0

    def viscosity(self, flow: ResolvedFlow) -> Tensor:
        damping = -torch.expm1(-flow.wall_distance / (self.DAMPING_LENGTH * flow.wall_unit))
        return (self.COEFFICIENT * filter_width(flow) * damping) ** 2 * magnitude(flow.strain)


class DynamicSmagorinsky(EddyViscosity):
    """nu_t = <L_ij M_ij> / <M_ij M_ij> |S| (Germano et al. 1991, Lilly 1992), averaged over planes, never negative.

    The test filter is a sharp cut-off at half the grid's, in x and z only.
    """

    WIDTH_RATIO_SQUARED = 4 ** (2 / 3)

    def viscosity(self, flow: ResolvedFlow) -> Tensor:
        nx, _, nz = flow.grid.modes
        index_x, index_z = (torch.arange(count, device=flow.grid.device) for count in (nx // 2, nz))
        kept = ((4 * index_x < nx) & (4 * torch.minimum(index_z, nz - index_z)[:, None] < nz)).to(flow.grid.dtype)

        def test_filter(values: Tensor) -> Tensor:
            return to_grid(kept * to_modes(values))

        # Products of fluctuations lose less to round-off, and the mean cancels from L_ij anyway.
        fluctuation = flow.velocity_hat * ((flow.grid.kx != 0) | (flow.grid.kz != 0))
        leonard = test_filter(_products(to_grid(fluctuation))) - _products(to_grid(kept * fluctuation))
        rate, coarse_strain = magnitude(flow.strain), to_grid(kept * flow.strain_hat)
        coarse = self.WIDTH_RATIO_SQUARED * magnitude(coarse_strain) * coarse_strain
        model = 2 * (test_filter(rate * flow.strain) - coarse)
        numerator, denominator = (contract(each, model).mean((-2, -1), keepdim=True) for each in (leonard, model))
        return (numerator / (denominator + TINY)).clamp_min(0) * rate


def _products(velocity: Tensor) -> Tensor:
    return torch.stack([velocity[i] * velocity[j] for i, j in STRESS_COMPONENTS])
