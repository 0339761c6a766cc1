"""The POU-MOR stress closure, tau = sum_e G_e(y) N_e(u), with the zero expert among the N_e.

Each expert is a MOR-Physics operator, a Fourier multiplier plus a pointwise network of filtered fields:

    N_e(u) = q F^-1[g_e(k) F(grad u)] + h_e(F^-1[g_0(k) F(S, u)])

q is the plane's rms velocity at the grid scale, so laminar flow gets no stress. The experts share g_0 and the hidden
layer of h, which makes N_e linear in its own weights. The gates can then mix weights instead of fields, and a
further expert costs almost nothing.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from eddywall.closure.pou_mor.bregman import BregmanLayer
from eddywall.closure.pou_mor.critical_layer import CriticalLayer
from eddywall.closure.pou_mor.gates import Gates
from eddywall.closure.pou_mor.multipliers import Multipliers, Tables
from eddywall.closure.pou_mor.position import FEATURES, locate, perceptron
from eddywall.solver import kernels
from eddywall.solver.closure import Closure, ResolvedFlow, StressModel, SubgridStress
from eddywall.solver.flow import Flow
from eddywall.solver.fourier import to_grid, to_modes
from eddywall.solver.grid import Grid

TINY = 1e-30
# Typical sizes of the terms, so that the weights are of order one.
COUPLING, VISCOSITY, LOCAL_VISCOSITY, MEAN_VISCOSITY, SIMILARITY = 0.15, 0.04, 0.028, 0.08, 1.5
# A term that acts on a whole plane reaches its largest damping rate; one that peaks at a point does not.
PLANE_MARGIN, POINT_MARGIN = 1.3, 0.6


@dataclass(frozen=True)
class Architecture:
    experts: int = 6
    position_width: int = 32
    multiplier_width: int = 16
    pointwise_width: int = 6
    bregman_layers: int = 0
    critical_layer: bool = False


class Mixture(NamedTuple):
    """The experts' weights, mixed by the gates and given their dimensions on each plane."""

    multipliers: Tensor  # [4 * 6, plane, expert]: each expert's share of each multiplier
    first_layer: Tensor  # [plane, hidden, 6]
    first_bias: Tensor  # [plane, hidden, 1]
    second_layer: Tensor  # [plane, 6, hidden]
    similarity: Tensor  # [plane, 6]
    mean_viscosity: Tensor  # [plane, 1]
    q: Tensor  # [plane, 1]
    critical_viscosity: Tensor | None  # [plane, 1]


class PouMorStress(Closure):
    """For any weights it is Galilean invariant, mirror symmetric in y and z, and adds no energy to any plane."""

    is_wall_flux: Tensor
    contraction: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        experts, width, hidden = architecture.experts, architecture.position_width, architecture.pointwise_width
        self.gates = Gates(experts, width)
        self.multipliers = Multipliers(experts, architecture.multiplier_width)
        self.amplitudes = perceptron(FEATURES, width, width, 4 * 6 + 6 + 6 + 1)
        self.hidden_weight = torch.nn.Parameter(torch.rand(hidden, 6) * 0.8 - 0.1)
        self.hidden_bias = torch.nn.Parameter(torch.linspace(-1, 0.5, hidden)[:, None])
        self.bregman = torch.nn.ModuleList(
            BregmanLayer(hidden, architecture.multiplier_width) for _ in range(architecture.bregman_layers)
        )
        self.local_viscosity = torch.nn.Parameter(torch.zeros(experts, 6 * hidden))
        self.similarity = torch.nn.Parameter(torch.zeros(experts, 6))
        self.mean_viscosity = torch.nn.Parameter(torch.zeros(experts, 1))
        self.critical_layer = CriticalLayer() if architecture.critical_layer else None
        self.register_buffer("is_wall_flux", torch.tensor([False, False, False, True, False, True]), persistent=False)
        self.register_buffer("contraction", torch.tensor([1.0, 1, 1, 2, 2, 2]), persistent=False)

    def add_critical_layer(self) -> None:
        """From then on only that trains, so the stress stays as it is on every grid that does not need it."""
        self.requires_grad_(False)
        self.architecture, self.critical_layer = replace(self.architecture, critical_layer=True), CriticalLayer()

    def prepare(self, grid: Grid) -> StressModel:
        return partial(self, tables=self._tables(grid))

    def forward(self, flow: ResolvedFlow, tables: Tables | None = None) -> SubgridStress:
        """Inside, the planes of all flows are one axis, and Fourier coefficients are flat and real."""
        tables = tables or self._tables(flow.grid)
        shape = flow.velocity_hat.shape[1:]
        velocity, strain = _flat(flow.velocity_hat), _flat(flow.strain_hat)
        small_scales = ((velocity * velocity) @ tables.small_scales).sum(0)
        mixture = self._mix(flow, (small_scales + TINY).sqrt()[:, None])

        stress, local_viscosity = _pointwise(strain, velocity, tables, mixture, shape, self.bregman)
        if stress.requires_grad:
            stress = stress.clone()  # autograd would copy a view's whole base for each addition in place
        for shares, experts, source in zip(
            mixture.multipliers.chunk(4), tables.experts.chunk(4), (*_flat(1j * flow.velocity_hat), strain), strict=True
        ):
            stress = _add_mixed(stress, shares, experts, source)
        excess = self._excess_viscosity(stress, strain, mixture, tables)
        viscosity, largest = excess.addcmul(mixture.mean_viscosity, tables.is_mean), excess
        if (critical := mixture.critical_viscosity) is not None:
            viscosity, largest = viscosity.addcmul_(critical, tables.kx), largest + critical
        stress = stress.addcmul(viscosity, strain, value=-2)
        rate = _damping_rate(flow, mixture, tables, POINT_MARGIN * local_viscosity + PLANE_MARGIN * largest)
        return SubgridStress(_modes(stress, shape), rate)

    @torch.no_grad()
    def gate_profile(self, grid: Grid, flow: Flow, friction_velocity: float) -> tuple[list[str], np.ndarray]:
        """The experts' names, and their gates [expert, y] on the Gauss points."""
        gates = self.gates(locate(grid, slice(None), grid.per_flow(flow.viscosity / friction_velocity)))
        names = [f"expert {index + 1}" for index in range(self.architecture.experts)]
        return [*names, "zero expert"], gates.T.cpu().double().numpy()

    def _tables(self, grid: Grid) -> Tables:
        layers = cast(Iterable[BregmanLayer], self.bregman)
        return self.multipliers(grid)._replace(bregman=tuple(layer.table(grid) for layer in layers))

    def _mix(self, flow: ResolvedFlow, q: Tensor) -> Mixture:
        """The stresses xy and yz carry momentum to the wall. They are odd in y, and scale with the wall distance."""
        position = locate(flow.grid, flow.planes, flow.wall_unit)
        gates = self.gates(position)[..., :-1].flatten(0, -2)
        amplitudes = torch.exp(2.5 * torch.tanh(self.amplitudes(position.features) / 2.5)).flatten(0, -2)
        linear, local, similar, mean = amplitudes.split([4 * 6, 6, 6, 1], dim=-1)
        lengths = torch.where(self.is_wall_flux, position.height, position.width).flatten(0, -2)

        y = flow.y[..., 0]
        side = y * (y * y - 3) / 2  # +1 at the lower wall and -1 at the upper
        from_u = torch.where(self.is_wall_flux, side * position.height / position.width, 1).flatten(0, -2)
        from_v = torch.where(self.is_wall_flux, 1, side.expand_as(position.height)).flatten(0, -2)
        sizes = torch.cat([COUPLING * torch.cat([from_u, from_v, from_u], dim=-1), -2 * VISCOSITY * lengths], dim=-1)
        second_layer = (gates @ softplus(self.local_viscosity)).unflatten(-1, (6, -1))
        return Mixture(
            multipliers=(sizes * linear * q).T[..., None] * gates,
            first_layer=self.hidden_weight * lengths[:, None],
            first_bias=self.hidden_bias * q[:, None],
            second_layer=second_layer * (LOCAL_VISCOSITY / second_layer.shape[-1] * local * lengths)[..., None],
            similarity=SIMILARITY * gates @ torch.tanh(4 * self.similarity) * (2 * similar / (1 + similar)),
            q=q,
            critical_viscosity=self.critical_layer(flow, position).flatten(0, -2) if self.critical_layer else None,
            mean_viscosity=MEAN_VISCOSITY * gates @ softplus(self.mean_viscosity) * mean * q * lengths[:, 3:4],
        )

    def _excess_viscosity(self, stress: Tensor, strain: Tensor, mixture: Mixture, tables: Tables) -> Tensor:
        """The least uniform viscosity that makes <tau_ij S_ij> <= 0 on each plane: [plane, 1].

        Backscatter is free between points, scales and components, as long as the plane's dissipation pays for it.
        """
        power, square = (self.contraction @ ((each * strain) @ tables.average) for each in (stress, strain))
        mean_square = self.contraction @ strain[..., 0].square()
        gain = power[:, None] - 2 * mixture.mean_viscosity * mean_square[:, None]
        return gain.relu() / (2 * square[:, None] + 1e-12)


def _pointwise(
    strain: Tensor, velocity: Tensor, tables: Tables, mixture: Mixture, shape: torch.Size, layers: torch.nn.ModuleList
) -> tuple[Tensor, Tensor]:
    """h: a viscosity for each stress, from the sizes of the filtered strains, plus products of filtered velocities.

    Returns the stress's coefficients and each plane's largest viscosities [plane, 6].
    """
    stress = _similarity(_filtered(velocity, tables.filters[6:], shape), mixture)
    strain = _filtered(strain, tables.filters[:6], shape)
    hidden = torch.baddbmm(mixture.first_bias, mixture.first_layer, strain.abs().transpose(0, 1))
    for layer, table in zip(layers, tables.bregman, strict=True):
        hidden = layer(hidden, table, mixture.q)
    factor = (-2 * mixture.second_layer) @ hidden.relu_()  # minus twice the viscosity: [plane, 6, point]
    stress = stress.addcmul_(strain, factor.transpose(0, 1))
    return _flat(to_modes(stress.view(6, *shape[:-1], -1))), factor.amin(-1) / -2


def _filtered(flat: Tensor, filters: Tensor, shape: torch.Size) -> Tensor:
    """Values on the grid: [component, plane, point]."""
    return to_grid(_modes(flat * filters[:, None], shape)).flatten(-2).flatten(1, -2)


def _similarity(velocity: Tensor, mixture: Mixture) -> Tensor:
    # Unclipped, these products would steepen a local extreme without bound.
    u, v, w = (velocity * (1 / mixture.q)).clamp_(-2, 2)
    products = torch.stack([u * u, v * v, w * w, u * v, u * w, v * w])
    return products.mul_((mixture.similarity * mixture.q**2).T[..., None])


def _damping_rate(flow: ResolvedFlow, mixture: Mixture, tables: Tables, local: Tensor) -> Tensor:
    """An estimate from each plane's largest multipliers, and its `local` viscosities [plane, 6]."""
    shares = torch.cat([mixture.multipliers, mixture.multipliers[-6:]])
    largest = PLANE_MARGIN * (shares * tables.largest[:, None]).sum(-1).T.abs().unflatten(-1, (5, 6))
    couplings, viscosities = largest[:, :3], largest[:, 3] / 2 + local
    wall_normal = torch.maximum(
        (largest[:, 4] / 2 + local)[:, 3::2].amax(-1), PLANE_MARGIN * mixture.mean_viscosity[:, 0]
    )
    planes = (*flow.velocity_hat.shape[1:-2], 1, 1)
    k, ky = math.pi * torch.hypot(1 / flow.grid.dx, 1 / flow.grid.dz), math.pi / flow.dy
    return (
        viscosities.amax(-1).view(planes) * k**2
        + wall_normal.view(planes) * ky**2
        + couplings.amax((1, 2)).view(planes) * k
        + couplings[:, ::2, 3::2].amax((1, 2)).view(planes) * ky
    )


def _add_mixed(total: Tensor, shares: Tensor, tables: Tensor, source: Tensor) -> Tensor:
    """total + (shares @ tables) source, which may overwrite `total`."""
    if kernels.AVAILABLE and total.is_cpu:
        from eddywall.solver.kernels.multipliers import add_mixed

        return add_mixed(total, shares, tables, source)
    return total.addcmul(shares @ tables, source)


def _flat(modes: Tensor) -> Tensor:
    """[component, ..., y, kz, kx] to real [component, plane, mode]."""
    return torch.view_as_real(modes).flatten(-3).flatten(1, -2)


def _modes(flat: Tensor, shape: torch.Size) -> Tensor:
    return torch.view_as_complex(flat.reshape(len(flat), *shape, 2))
