"""Eddy viscosities built from invariants of the velocity gradient, which vanish in pure shear."""

import torch
from torch import Tensor

from eddywall.closure.classical.eddy_viscosity import TINY, EddyViscosity, filter_width
from eddywall.solver.closure import STRESS_COMPONENTS, ResolvedFlow, contract, symmetric_part


class Vreman(EddyViscosity):
    """nu_t = c sqrt(B / |grad u|^2), where B is the second invariant of the gradient model (Vreman 2004)."""

    COEFFICIENT = 0.025  # 2.5 times the square of Smagorinsky's channel value

    def viscosity(self, flow: ResolvedFlow) -> Tensor:
        xx, yy, zz, xy, xz, yz = _gradient_model(flow)
        invariant = xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz
        return self.COEFFICIENT * (invariant / _squared_norm(flow)).clamp_min(TINY).sqrt()


class AnisotropicMinimumDissipation(EddyViscosity):
    """nu_t = C max(0, -gradient model : S) / |grad u|^2 (Rozema et al. 2015)."""

    COEFFICIENT = 1 / 12  # for a spectral method

    def viscosity(self, flow: ResolvedFlow) -> Tensor:
        production = -contract(_gradient_model(flow), flow.strain)
        return self.COEFFICIENT * production.clamp_min(0) / _squared_norm(flow)


class Wale(EddyViscosity):
    """nu_t = (C Delta)^2 (D:D)^(3/2) / ((S:S)^(5/2) + (D:D)^(5/4)) (Nicoud & Ducros 1999).

    D is the traceless symmetric part of the squared velocity gradient.
    """

    COEFFICIENT = 0.325

    def viscosity(self, flow: ResolvedFlow) -> Tensor:
        gradient = flow.gradient
        square = symmetric_part(sum(gradient[:, k, None] * gradient[None, k] for k in range(3)))  # type: ignore[arg-type]
        deviator = torch.cat([square[:3] - square[:3].mean(0), square[3:]])
        rate = (contract(deviator, deviator) + TINY).sqrt().sqrt()
        strain_ratio = contract(flow.strain, flow.strain).sqrt() / rate
        return (self.COEFFICIENT * filter_width(flow)) ** 2 * rate / (strain_ratio**5 + 1)


def _gradient_model(flow: ResolvedFlow) -> Tensor:
    """The sum over k of Delta_k^2 (d u_i / d x_k) (d u_j / d x_k): [6, ...]."""
    spacings = (flow.grid.dx, flow.dy, flow.grid.dz)
    increments = torch.stack([flow.gradient[:, k] * spacing for k, spacing in enumerate(spacings)], dim=1)
    return torch.stack([(increments[i] * increments[j]).sum(0) for i, j in STRESS_COMPONENTS])


def _squared_norm(flow: ResolvedFlow) -> Tensor:
    return flow.gradient.square().sum((0, 1)) + TINY
