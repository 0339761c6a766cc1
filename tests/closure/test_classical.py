"""The classical closures against their textbook formulas, written out again with full tensors in NumPy."""

import math
from typing import NamedTuple

import numpy as np
import pytest
import torch

from eddywall.closure.catalogue import CLASSICAL
from eddywall.solver.closure import STRESS_COMPONENTS, ResolvedFlow
from eddywall.solver.flow import Flow
from eddywall.solver.fourier import to_grid, to_modes
from eddywall.solver.grid import Grid, along_y
from eddywall.solver.initial import turbulent_start
from eddywall.solver.subgrid import Subgrid

MODES, BOX, FLOW = (12, 17, 8), (6.0, 2.0), Flow(1e-4)
GRID = Grid(MODES, BOX)
FRICTION_VELOCITY = 0.05
Y = GRID.points[:, None, None]
INDEX_X, INDEX_Z = np.fft.fftfreq(12, 1 / 12), np.fft.fftfreq(8, 1 / 8)[:, None]
SPACING = np.stack(np.broadcast_arrays(BOX[0] / 12, np.sqrt(1 - Y**2) * math.pi / 17, BOX[1] / 8))
WIDTH = SPACING.prod(0) ** (1 / 3)

each_closure = pytest.mark.parametrize("model", CLASSICAL)


class Field(NamedTuple):
    velocity: np.ndarray  # [i, y, z, x]
    gradient: np.ndarray  # [i, j, y, z, x]: d u_i / d x_j

    @property
    def strain(self):
        return (self.gradient + self.gradient.swapaxes(0, 1)) / 2

    @property
    def strain_rate(self):
        return np.sqrt(2 * double_dot(self.strain, self.strain))


def double_dot(first, second):
    return np.einsum("ij...,ij...->...", first, second)


def outer(velocity):
    return velocity[:, None] * velocity[None]


def multiply_modes(values, factor):
    return np.fft.ifft2(np.fft.fft2(values) * factor).real


def derivatives(values):
    """d / dx, d / dy and d / dz of values [..., y, z, x]."""
    return (
        multiply_modes(values, 2j * math.pi * INDEX_X / BOX[0]),
        np.einsum("ab,...bzx->...azx", GRID.derivative.numpy(), values),
        multiply_modes(values, 2j * math.pi * INDEX_Z / BOX[1]),
    )


def in_physical_space(velocity):
    values = to_grid(velocity).numpy()
    return Field(values, np.stack(derivatives(values), axis=1))


def smagorinsky(field):
    y_plus = (1 - abs(Y)) * FRICTION_VELOCITY / FLOW.viscosity
    return (0.1 * WIDTH * (1 - np.exp(-y_plus / 26))) ** 2 * field.strain_rate


def dynamic_smagorinsky(field):
    def coarsen(values):
        return multiply_modes(values, (abs(INDEX_X) < 3) & (abs(INDEX_Z) < 2))

    coarse, coarse_width = Field(*map(coarsen, field)), (2 * 1 * 2) ** (1 / 3) * WIDTH
    leonard = coarsen(outer(field.velocity)) - outer(coarse.velocity)
    model = 2 * WIDTH**2 * coarsen(field.strain_rate * field.strain)
    model -= 2 * coarse_width**2 * coarse.strain_rate * coarse.strain
    numerator, denominator = (double_dot(each, model).mean((-2, -1), keepdims=True) for each in (leonard, model))
    return np.maximum(numerator / denominator, 0) * WIDTH**2 * field.strain_rate


def vreman(field):
    beta = np.einsum("m...,im...,jm...->ij...", SPACING**2, field.gradient, field.gradient)
    invariant = (np.trace(beta) ** 2 - double_dot(beta, beta)) / 2
    return 0.025 * np.sqrt(invariant / double_dot(field.gradient, field.gradient))


def wale(field):
    square = np.einsum("ik...,kj...->ij...", field.gradient, field.gradient)
    deviator = (square + square.swapaxes(0, 1)) / 2 - np.multiply.outer(np.eye(3), np.trace(square) / 3)
    dd, ss = double_dot(deviator, deviator), double_dot(field.strain, field.strain)
    return (0.325 * WIDTH) ** 2 * dd**1.5 / (ss**2.5 + dd**1.25)


def amd(field):
    production = -np.einsum("k...,ik...,jk...,ij...->...", SPACING**2, field.gradient, field.gradient, field.strain)
    return np.maximum(production, 0) / double_dot(field.gradient, field.gradient) / 12


FORMULAS = {
    "smagorinsky": (smagorinsky, 1e-12),
    "dynamic-smagorinsky": (dynamic_smagorinsky, 1e-10),
    "vreman": (vreman, 1e-10),
    "wale": (wale, 1e-12),
    "amd": (amd, 1e-12),
}


def resolved(velocity):
    shear = along_y(GRID.derivative, velocity)
    return ResolvedFlow(
        GRID, slice(0, MODES[1]), velocity, shear, GRID.per_flow(FLOW.viscosity), GRID.per_flow(FRICTION_VELOCITY)
    )


def full_tensor(components):
    tensor = np.empty((3, 3, *components.shape[1:]))
    for (i, j), component in zip(STRESS_COMPONENTS, components.numpy(), strict=True):
        tensor[i, j] = tensor[j, i] = component
    return tensor


def parallel_flow(grid, centre_velocity):
    velocity = torch.zeros(3, MODES[1], MODES[2], MODES[0] // 2, dtype=grid.dtype.to_complex())
    velocity[0, :, 0, 0] = grid.tensor(centre_velocity * (1 - grid.points**2))
    return velocity


@pytest.fixture(scope="module")
def eddies():
    return turbulent_start(GRID, FLOW, seed=2)


@each_closure
def test_stress_matches_the_textbook_formula(eddies, model):
    formula, tolerance = FORMULAS[model]
    field = in_physical_space(eddies)
    viscosity = formula(field)
    expected = multiply_modes(-2 * viscosity * field.strain, (abs(INDEX_X) < 6) & (abs(INDEX_Z) < 4))
    stress_hat, damping_rate = CLASSICAL[model]()(resolved(eddies))

    assert viscosity.max() > 1e-5
    np.testing.assert_allclose(full_tensor(to_grid(stress_hat)), expected, rtol=0, atol=tolerance * abs(expected).max())
    fastest = viscosity.max((-2, -1), keepdims=True) * ((math.pi / SPACING) ** 2).sum(0)
    np.testing.assert_allclose(damping_rate.numpy(), fastest, rtol=1e-8)


@each_closure
def test_closure_drains_energy_from_every_plane(eddies, model):
    stress = full_tensor(to_grid(CLASSICAL[model]()(resolved(eddies)).stress_hat))
    dissipation = -double_dot(stress, in_physical_space(eddies).strain).mean((-2, -1))
    assert dissipation.min() > -1e-15
    assert dissipation.max() > 1e-6


@pytest.mark.parametrize("model", ["dynamic-smagorinsky", "vreman", "wale", "amd"])
def test_no_stress_in_pure_shear(model):
    assert CLASSICAL[model]()(resolved(parallel_flow(GRID, 1.5))).stress_hat.abs().max() < 1e-9


def test_smagorinsky_in_poiseuille_flow_is_a_mixing_length():
    y, friction_velocity = GRID.points, math.sqrt(3 * FLOW.viscosity)
    length = 0.1 * WIDTH[:, 0, 0] * (1 - np.exp(-(1 - abs(y)) * friction_velocity / FLOW.viscosity / 26))
    expected = np.zeros((6, len(y)))
    expected[3] = length**2 * 9 * y * abs(y)
    mean_stress = Subgrid(CLASSICAL["smagorinsky"](), GRID, FLOW)(parallel_flow(GRID, 1.5), 0.1).mean_stress
    np.testing.assert_allclose(mean_stress.numpy(), expected, rtol=0, atol=1e-15)


@pytest.mark.parametrize("dt", [0, 0.1])
def test_force_is_minus_the_divergence_carried_half_a_step(eddies, dt):
    closure = CLASSICAL["wale"]()
    stress = full_tensor(to_grid(closure(resolved(eddies)).stress_hat))
    divergence = sum(derivatives(stress[:, j])[j] for j in range(3))
    drift = (eddies[0, :, :1, :1].real.numpy() - FLOW.frame_velocity) * dt / 2
    expected = multiply_modes(-divergence, np.exp(-2j * math.pi * INDEX_X / BOX[0] * drift))
    force = Subgrid(closure, GRID, FLOW)(eddies, dt).force
    torch.testing.assert_close(force, to_modes(torch.from_numpy(expected)), rtol=0, atol=1e-14)


@each_closure
@pytest.mark.parametrize("centre_velocity", [0, 1.5], ids=["at rest", "laminar"])
def test_finite_in_float32_without_eddies(model, centre_velocity):
    grid = Grid(MODES, BOX, dtype=torch.float32)
    answer = Subgrid(CLASSICAL[model](), grid, FLOW)(parallel_flow(grid, centre_velocity), 0.1)
    assert all(part.isfinite().all() for part in answer)
