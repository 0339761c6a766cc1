"""What the POU-MOR stress closure promises for any weights."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from eddywall.closure.pou_mor.stress import Architecture, PouMorStress
from eddywall.solver.closure import ResolvedFlow, contract
from eddywall.solver.flow import Flow
from eddywall.solver.fourier import to_grid, to_modes
from eddywall.solver.grid import Grid, along_y
from eddywall.solver.initial import turbulent_start

GRID, FLOW = Grid((12, 15, 8), (3.0, 1.0)), Flow(5e-5)
seeds = given(seed=st.integers(0, 2**31))
few = settings(max_examples=12, deadline=None, derandomize=True)


def random_closure(seed, experts=3):
    torch.manual_seed(seed)
    architecture = Architecture(experts=experts, bregman_layers=seed % 3, critical_layer=seed % 4 > 0)
    closure = PouMorStress(architecture).double().requires_grad_(False)
    for parameter in closure.parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    return closure


def resolved(velocity, grid=GRID, friction_velocity=0.05):
    shear = along_y(grid.derivative, velocity)
    return ResolvedFlow(grid, slice(None), velocity, shear, grid.per_flow(5e-5), grid.per_flow(friction_velocity))


def stress(closure, velocity, grid=GRID, friction_velocity=0.05):
    return to_grid(closure(resolved(velocity, grid, friction_velocity)).stress_hat)


def turbulence(seed):
    velocity = turbulent_start(GRID, FLOW, seed)
    velocity[2, :, 0, 0] = 0.1 * GRID.tensor((1 - GRID.points**2) * (1 + GRID.points))
    return velocity


def signs(*values):
    return torch.tensor(values, dtype=torch.float64)[:, None, None, None]


def assert_same(actual, expected):
    assert expected.abs().max() > 1e-6
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-10 * float(expected.abs().max()))


@few
@seeds
def test_no_plane_gains_energy(seed):
    closure, flow = random_closure(seed), resolved(turbulence(seed))
    power = contract(to_grid(closure(flow).stress_hat), flow.strain).mean((-2, -1))
    assert power.max() < 1e-12
    assert power.min() < 0


def test_the_bound_holds_where_the_experts_would_backscatter():
    flow, bound = resolved(turbulence(0)), 0
    for sign in (1, -1):
        closure = random_closure(0)
        closure.multipliers.experts[-1].bias[: 18 * 3] = 5 * sign
        closure.amplitudes[-1].bias[:] = torch.tensor([9.0] * 18 + [-9.0] * 19)
        power = contract(to_grid(closure(flow).stress_hat), flow.strain).mean((-2, -1))
        assert power.max() < 1e-10
        bound += int((power.abs() < 1e-10).sum())
    assert bound >= GRID.modes[1] // 2


@few
@seeds
def test_mirror_in_y(seed):
    closure, velocity = random_closure(seed), turbulence(seed)
    mirrored = stress(closure, velocity.flip(-3) * signs(1, -1, 1))
    assert_same(mirrored, stress(closure, velocity).flip(-3) * signs(1, 1, 1, -1, 1, -1))


@few
@seeds
def test_mirror_in_z(seed):
    def mirror(values):
        return values.flip(-2).roll(1, -2)

    closure, velocity = random_closure(seed), turbulence(seed)
    mirrored = stress(closure, to_modes(mirror(to_grid(velocity)) * signs(1, 1, -1)))
    assert_same(mirrored, mirror(stress(closure, velocity)) * signs(1, 1, 1, 1, -1, -1))


@few
@seeds
def test_translation_and_galilean_invariance(seed):
    closure, velocity = random_closure(seed), turbulence(seed)
    moved = to_modes(to_grid(velocity).roll((3, 5), (-2, -1)) + signs(0.7, 0, -0.4))
    assert_same(stress(closure, moved), stress(closure, velocity).roll((3, 5), (-2, -1)))


@few
@seeds
def test_a_doubled_box_with_the_same_cut_off_keeps_the_gates(seed):
    closure = random_closure(seed)
    doubled = Grid((24, 15, 16), (3.0 * 23 / 11, 1.0 * 15 / 7))
    np.testing.assert_allclose(closure.gate_profile(doubled, FLOW, 0.05)[1], closure.gate_profile(GRID, FLOW, 0.05)[1])


@few
@seeds
def test_laminar_flow_gets_no_stress(seed):
    velocity = torch.zeros_like(turbulence(seed))
    velocity[0, :, 0, 0] = GRID.tensor(1.5 * (1 - GRID.points**2))
    assert stress(random_closure(seed), velocity).abs().max() < 1e-13


@few
@seeds
@pytest.mark.parametrize("experts", [1, 5])
def test_the_gates_are_a_partition_of_unity(experts, seed):
    names, gates = random_closure(seed, experts).gate_profile(GRID, FLOW, 0.05)
    assert len(names) == len(gates) == experts + 1
    assert gates.min() >= -1e-15
    np.testing.assert_allclose(gates.sum(0), 1)


@few
@seeds
def test_a_dns_grid_gets_no_stress(seed):
    closure = random_closure(seed)
    width = (3.0 / 11 * 1.0 / 7) ** 0.5
    resolved_flow, coarser = (resolved(turbulence(seed), friction_velocity=5e-5 * plus / width) for plus in (17.9, 19))
    assert not closure(resolved_flow).stress_hat.any()
    assert not closure(resolved_flow).damping_rate.any()
    assert closure(coarser).stress_hat.any()


@pytest.mark.parametrize("first_y_plus", [0.3, 0.48, 0.52, 0.6])
def test_the_critical_layer_damps_only_where_x_is_too_fine_for_y(first_y_plus):
    wall_unit = (1 + GRID.points[0]) / first_y_plus
    grid = Grid(GRID.modes, (12 * 285 * 0.5**3 * wall_unit, 8 * 100 * wall_unit))  # needed from a first y+ of 0.5
    closure, flow = random_closure(0), resolved(turbulent_start(grid, FLOW, 0), grid, 5e-5 / wall_unit)
    before = closure(flow)
    closure.add_critical_layer()
    after = closure.double().requires_grad_(False)(flow)
    added = after.stress_hat - before.stress_hat
    assert added.any() == (first_y_plus > 0.5) == (after.damping_rate > before.damping_rate).any()
    assert not added[..., 0].any()
    assert contract(to_grid(added), flow.strain).mean((-2, -1)).max() < 1e-15


def test_mixing_weights_equals_mixing_the_experts_stresses():
    closure, velocity = random_closure(1), turbulence(1)
    closure.mean_viscosity += 50  # so that the bound, which is not linear, stays idle
    gates = torch.tensor(closure.gate_profile(GRID, FLOW, 0.05)[1])
    mixed, total = stress(closure, velocity), 0
    for gate, alone in zip(gates, torch.eye(len(gates), dtype=torch.float64), strict=True):
        closure.gates.forward = lambda position, alone=alone: alone.expand(GRID.modes[1], -1)
        total = total + gate[:, None, None] * stress(closure, velocity)
    assert_same(total[:, :3], mixed[:, :3])


def test_prepared_tables_change_nothing():
    closure, flow = random_closure(2), resolved(turbulence(2))
    torch.testing.assert_close(closure.prepare(GRID)(flow), closure(flow), rtol=0, atol=0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-4)])
def test_the_compiled_and_the_differentiable_paths_agree(dtype, tolerance):
    grid = Grid((44, 9, 36), (3.0, 1.0), dtype=dtype)
    closure, flow = random_closure(3).to(dtype), resolved(turbulent_start(grid, FLOW, 3), grid)
    compiled, differentiable = closure(flow).stress_hat, closure.requires_grad_()(flow).stress_hat
    assert differentiable.requires_grad
    assert (compiled - differentiable).abs().max() < tolerance * compiled.abs().max()


def test_new_bregman_layers_change_nothing_and_trained_ones_do():
    plain, deep = random_closure(0), PouMorStress(Architecture(experts=3, bregman_layers=2)).double()
    deep.load_state_dict(plain.state_dict(), strict=False)
    torch.testing.assert_close(stress(deep, turbulence(0)), expected := stress(plain, turbulence(0)))
    deep.bregman[1].multiplier[-1].bias.data += 0.5
    assert not torch.allclose(stress(deep, turbulence(0)), expected)
