"""The POU-MOR stress closure, tau = sum_e G_e(y) N_e(u), with the zero expert among the N_e.

Each expert is a MOR-Physics operator, a Fourier multiplier plus a pointwise network of filtered fields:

    N_e(u) = q F^-1[g_e(k) F(grad u)] + h_e(F^-1[g_0(k) F u])

q is the plane's rms velocity at the grid scale, so laminar flow gets no stress. The experts share g_0 and the hidden
layer of h, which makes N_e linear in its own weights. The gates can then mix weights instead of fields, and a
further expert costs almost nothing.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from eddywall.closure.pou_mor.gates import Gates
from eddywall.closure.pou_mor.multipliers import FILTERS, INPUTS, Multipliers, Tables
from eddywall.closure.pou_mor.position import FEATURES, Position, locate, perceptron
from eddywall.solver.closure import Closure, ResolvedFlow, StressModel, SubgridStress
from eddywall.solver.flow import Flow
from eddywall.solver.fourier import to_grid, to_modes
from eddywall.solver.grid import Grid

TINY = 1e-30
# Typical sizes of the terms, so that the weights are of order one.
COUPLING, VISCOSITY, MEAN_VISCOSITY = 0.15, 0.04, 0.07
MARGIN = 1.4  # on the damping rate of terms that act on a whole plane, and so reach their bound
TERMS = (INPUTS * 6, 6, 6, 1)  # multipliers, local viscosities, scale similarity, the mean flow's viscosity


@dataclass(frozen=True)
class Architecture:
    experts: int = 6
    position_width: int = 32
    multiplier_width: int = 16
    pointwise_width: int = 6


class PouMorStress(Closure):
    """For any weights it is Galilean invariant, mirror symmetric in y and z, and adds no energy to any plane."""

    is_shear_y: Tensor
    changes_sign: Tensor
    contraction: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        experts, width, hidden = architecture.experts, architecture.position_width, architecture.pointwise_width
        self.gates = Gates(experts, width)
        self.multipliers = Multipliers(experts, architecture.multiplier_width)
        self.amplitudes = perceptron(FEATURES, width, width, sum(TERMS))
        self.hidden_weight = torch.nn.Parameter(torch.rand(hidden, FILTERS) * 0.6 - 0.1)
        self.hidden_bias = torch.nn.Parameter(torch.linspace(-1, 0.5, hidden)[:, None])
        self.local_viscosity = torch.nn.Parameter(torch.zeros(experts, 6 * hidden))
        self.similarity = torch.nn.Parameter(torch.zeros(experts, 6))
        self.mean_viscosity = torch.nn.Parameter(torch.zeros(experts, 1))

        is_shear_y = torch.tensor([False, False, False, True, False, True])  # xy and yz: odd in the mirror y -> -y
        changes_sign = torch.cat([is_shear_y, ~is_shear_y, is_shear_y, torch.zeros(6, dtype=torch.bool)])
        self.register_buffer("is_shear_y", is_shear_y, persistent=False)
        self.register_buffer("changes_sign", changes_sign, persistent=False)
        self.register_buffer("contraction", torch.tensor([1.0, 1, 1, 2, 2, 2]), persistent=False)

    def prepare(self, grid: Grid) -> StressModel:
        return partial(self, tables=self.multipliers(grid))

    def forward(self, flow: ResolvedFlow, tables: Tables | None = None) -> SubgridStress:
        """Inside, the planes of all flows are one axis, and Fourier coefficients are flat and real."""
        tables = tables or self.multipliers(flow.grid)
        shape = flow.velocity_hat.shape[1:]
        position = locate(flow.grid, flow.planes, flow.wall_unit)
        gates = self.gates(position)[..., :-1].flatten(0, -2)
        amplitudes = torch.exp(3 * torch.tanh(self.amplitudes(position.features) / 3)).flatten(0, -2).split(TERMS, -1)
        lengths = torch.where(self.is_shear_y, position.height, position.width).flatten(0, -2)
        velocity, strain = _flat(flow.velocity_hat), _flat(flow.strain_hat)
        scale = ((velocity * velocity).sum(0) @ tables.small_scales + TINY).sqrt()[:, None]

        weights = self._multiplier_weights(flow, position, lengths) * amplitudes[0] * scale
        multipliers = (weights.T[..., None] * gates @ tables.experts).unflatten(0, (INPUTS, 6))
        filtered = torch.cat([strain, velocity]) * tables.filters[:, None]
        local, local_viscosity = self._pointwise(_modes(filtered, shape), gates, amplitudes, lengths, scale)
        stress = _flat(local)
        for multiplier, source in zip(multipliers, (*_flat(1j * flow.velocity_hat), strain), strict=True):
            stress = stress.addcmul(multiplier, source)

        mean_viscosity = (
            MEAN_VISCOSITY * gates @ softplus(self.mean_viscosity) * amplitudes[3] * scale * lengths[:, 3:4]
        )
        viscosity, excess = self._without_backscatter(stress, strain, mean_viscosity, tables)
        stress = stress.addcmul(viscosity, strain, value=-2)
        largest = (weights * (gates @ tables.largest.T)).abs()
        rate = self._damping_rate(flow, largest, local_viscosity + excess, mean_viscosity)
        return SubgridStress(_modes(stress, shape), rate)

    @torch.no_grad()
    def gate_profile(self, grid: Grid, flow: Flow, friction_velocity: float) -> tuple[list[str], np.ndarray]:
        """The experts' names, and their gates [expert, y] on the Gauss points."""
        gates = self.gates(locate(grid, slice(None), grid.per_flow(flow.viscosity / friction_velocity)))
        names = [f"expert {index + 1}" for index in range(self.architecture.experts)]
        return [*names, "zero expert"], gates.T.cpu().double().numpy()

    def _multiplier_weights(self, flow: ResolvedFlow, position: Position, lengths: Tensor) -> Tensor:
        """Gives each multiplier its dimensions and its sign in the mirror y -> -y: [planes, INPUTS * 6]."""
        y = flow.y[..., 0]
        side = (y * (y * y - 3) / 2).expand_as(position.height).flatten(0, -2)
        sizes = torch.cat([lengths.new_full((len(lengths), 18), COUPLING), -2 * VISCOSITY * lengths], dim=-1)
        return torch.where(self.changes_sign, side * sizes, sizes)

    def _pointwise(
        self, filtered_hat: Tensor, gates: Tensor, amplitudes: tuple[Tensor, ...], lengths: Tensor, scale: Tensor
    ) -> tuple[Tensor, Tensor]:
        """h: a viscosity for each stress, from the sizes of the filtered fields, plus products of filtered velocities.

        Returns the stress's coefficients and each plane's largest viscosities [planes, 6].
        """
        fields = to_grid(filtered_hat)
        flat = fields.flatten(-2).flatten(1, -2)
        first = self.hidden_weight * torch.cat([lengths, torch.ones_like(lengths[:, :3])], dim=-1)[:, None]
        hidden = torch.baddbmm(self.hidden_bias * scale[:, None], first, flat.abs().transpose(0, 1)).relu_()
        second = (gates @ softplus(self.local_viscosity)).unflatten(-1, (6, -1))
        second = second * (VISCOSITY / second.shape[-1] * amplitudes[1] * lengths)[..., None]
        viscosity = second @ hidden

        strain, velocity = flat.split([6, 3])
        u, v, w = velocity
        products = torch.stack([u * u, v * v, w * w, u * v, u * w, v * w])
        similarity = (4 * gates @ self.similarity * amplitudes[2]).T[..., None]
        stress = torch.addcmul(products * similarity, strain, viscosity.transpose(0, 1), value=-2)
        return to_modes(stress.reshape(6, *fields.shape[1:])), viscosity.amax(-1)

    def _without_backscatter(
        self, stress: Tensor, strain: Tensor, mean_viscosity: Tensor, tables: Tables
    ) -> tuple[Tensor, Tensor]:
        """The mean flow's viscosity plus the least uniform one that makes <tau_ij S_ij> <= 0 on each plane.

        Returns that sum [planes, modes], and the uniform part [planes, 1].
        """
        power, square = (self.contraction @ ((each * strain) @ tables.average) for each in (stress, strain))
        mean_square = self.contraction @ strain[..., 0].square()
        gain = power[:, None] - 2 * mean_viscosity * mean_square[:, None]
        excess = gain.relu() / (2 * square[:, None] + 1e-12)
        return torch.addcmul(excess, mean_viscosity, tables.is_mean), excess

    def _damping_rate(self, flow: ResolvedFlow, multipliers: Tensor, local: Tensor, mean: Tensor) -> Tensor:
        """An estimate from each plane's largest multipliers [planes, INPUTS * 6] and viscosities."""
        couplings, viscosities = (MARGIN * multipliers).split([18, 6], dim=-1)
        viscosities = viscosities / 2 + local
        wall_normal = torch.maximum(viscosities[:, 3::2].amax(-1), (MARGIN * mean + local[:, 3:4] / 4)[:, 0])
        planes = (*flow.velocity_hat.shape[1:-2], 1, 1)
        k_squared = math.pi**2 * (flow.grid.dx**-2 + flow.grid.dz**-2)
        return (
            viscosities.amax(-1).view(planes) * k_squared
            + couplings.amax(-1).view(planes) * k_squared.sqrt()
            + wall_normal.view(planes) * (math.pi / flow.dy) ** 2
        )


def _flat(modes: Tensor) -> Tensor:
    """[component, ..., y, kz, kx] to real [component, planes, modes]."""
    return torch.view_as_real(modes).flatten(-3).flatten(1, -2)


def _modes(flat: Tensor, shape: torch.Size) -> Tensor:
    return torch.view_as_complex(flat.reshape(len(flat), *shape, 2))
