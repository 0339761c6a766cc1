"""The studies' data solve the equations that they claim to."""

import math

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from skfem import Basis, ElementTriP1, Functional

from eddywall.runs.study.learning.problems.burgers import random_waves, solve_burgers, wave_values
from eddywall.runs.study.learning.problems.finite_elements import PoissonSolver, three_quarter_disk
from eddywall.runs.study.learning.problems.gaussian_process import GaussianProcess
from eddywall.runs.study.learning.problems.kolmogorov import KolmogorovFlow


def manufactured(x, y):
    """v = x y (1 - x^2 - y^2), whose slope reaches 1, its gradient, and its source."""
    slope = np.stack([y - 3 * x**2 * y - y**3, x - x**3 - 3 * x * y**2])
    return x * y * (1 - x**2 - y**2), slope, -6 * x * y * (np.cosh(slope) ** -2).sum(0)


def manufactured_errors(mesh_size):
    mesh = three_quarter_disk(mesh_size)
    basis = Basis(mesh, ElementTriP1(), intorder=4)
    v = basis.interpolate(PoissonSolver(mesh).solve(manufactured(*mesh.p)[2]))
    value = Functional(lambda w: (w.found - manufactured(*w.x)[0]) ** 2)
    slope = Functional(lambda w: ((w.found.grad - manufactured(*w.x)[1]) ** 2).sum(0))
    return np.sqrt([value.assemble(basis, found=v), slope.assemble(basis, found=v)])


def test_finite_elements_are_of_second_order_in_values_and_first_in_slopes():
    assert np.log2(manufactured_errors(0.05) / manufactured_errors(0.025)) == pytest.approx([2, 1], abs=0.05)


def test_a_weak_source_is_linear_and_a_strong_one_has_no_solution():
    mesh = three_quarter_disk(0.1)
    solver, uniform = PoissonSolver(mesh), np.ones(mesh.nvertices)
    assert solver.basis.dx.sum() == pytest.approx(0.75 * math.pi, rel=2e-3)
    assert solver.solve(1e-3 * uniform) == pytest.approx(solver.solve_linear(1e-3 * uniform), rel=1e-5)
    assert solver.solve(5 * uniform) is None


def test_sources_have_the_squared_exponential_covariance():
    points = np.array([[1.0, 0.8, 0.9, -1.0], [1.0, 1.0, 0.7, 0.0]])
    process, random = GaussianProcess(0.2, points), np.random.default_rng(0)
    expected = np.exp(-np.square(points[:, None] - points[..., None]).sum(0) / (2 * 0.2**2))
    assert np.cov([process.draw(random) for _ in range(5000)], rowvar=False) == pytest.approx(expected, abs=0.05)


def test_burgers_agrees_with_time_stepping():
    waves, x, ik = random_waves(np.random.default_rng(1)), np.arange(256) / 256, 2j * np.pi * np.arange(129)

    def tendency(_, u):
        return np.fft.irfft(0.01 * ik**2 * np.fft.rfft(u) - ik * np.fft.rfft(u**2 / 2))

    stepped = solve_ivp(tendency, (0, 0.3), wave_values(waves, x), rtol=1e-9, atol=1e-9).y[:, -1]
    assert solve_burgers(waves, x, 0.01, 0.3) == pytest.approx(stepped, abs=1e-6)


def test_kolmogorov_flow_follows_an_exact_solution():
    """Waves of one length do not advect each other's vorticity: the forced one grows, and the others decay."""
    y, x = torch.meshgrid(*[torch.arange(16) * math.pi / 8] * 2, indexing="ij")
    start, rate = torch.sin(4 * x) + torch.sin(4 * y), 16 * 0.05
    exact = start * math.exp(-rate) - 4 * torch.cos(4 * y) * (1 - math.exp(-rate)) / rate
    assert torch.allclose(KolmogorovFlow(16, 0.05, flows=1).advance(start[None], 1.0)[0], exact, atol=1e-4)


def test_kolmogorov_flow_advects_vorticity():
    """This vorticity has u = -sin(2 y) / 2 and v = sin x."""
    y, x = torch.meshgrid(*[torch.arange(16) * math.pi / 8] * 2, indexing="ij")
    start = torch.cos(x) + torch.cos(2 * y)
    change = KolmogorovFlow(16, 1e-9, flows=1).advance(start[None], 2e-3)[0] - start
    assert torch.allclose(change / 2e-3, 1.5 * torch.sin(x) * torch.sin(2 * y) - 4 * torch.cos(4 * y), atol=0.03)
