"""The compiled kernels against the eager solver, which they must match to round-off."""

import sys

import numpy as np
import pytest
import torch

from eddywall.solver import kernels
from eddywall.solver.cross import dealiased_cross
from eddywall.solver.engine import equations_on
from eddywall.solver.flow import Flow
from eddywall.solver.fourier import to_grid, to_modes
from eddywall.solver.grid import Grid
from eddywall.solver.kernels.multipliers import add_mixed
from eddywall.solver.periodic.axis import PeriodicAxis
from eddywall.solver.periodic.grid import PeriodicGrid
from eddywall.solver.ranks import Ranks
from eddywall.solver.time_scheme import SPALART_MOSER_ROGERS, euler

PRECISIONS = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
FLOWS = {"flow rate": Flow(1e-2), "pressure gradient": Flow(1e-2, pressure_gradient=0.3, frame_velocity=0.4)}


def eagerly(function, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "AVAILABLE", False)
        return function(*arguments)


def assert_paths_agree(function, *arguments, roundings=30):
    fused, eager = function(*arguments), eagerly(function, *arguments)
    largest = eager.abs().max() if eager.numel() else 0
    torch.testing.assert_close(fused, eager, rtol=0, atol=roundings * torch.finfo(eager.dtype).eps * largest)


def noise(*shape, dtype):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


def rough_flow(modes, flow, dtype, ranks=None, axis=None, scheme=SPALART_MOSER_ROGERS):
    """A channel, a state with energy in every mode, and a force."""
    nx, ny, nz = modes
    grid = (PeriodicGrid if axis else Grid)(modes, (5.0, 2.0), axis=axis, dtype=dtype, ranks=ranks)
    channel = equations_on(grid, flow, scheme)
    velocity, force = eagerly(to_modes, noise(2, 3, ny, nz, nx, dtype=dtype))[..., channel.grid.kx_block]
    return channel, channel.state(velocity), force


def assert_steps_agree(modes, flow, dtype, ranks=None, **periodic):
    channel, state, force = rough_flow(modes, flow, dtype, ranks, **periodic)
    time_step = channel.time_step(1e-2)
    assert_paths_agree(channel.velocity, state, roundings=300)
    assert_paths_agree(channel.step, state, time_step, force, roundings=300)
    assert_paths_agree(channel.step, state, time_step, roundings=300)
    if ranks is None:
        assert_adjoints_agree(channel, time_step)


def assert_adjoints_agree(channel, time_step, batch=(), size=1.0):
    """Through two steps and the velocity, in the force and in the real field that the first state comes from."""
    nx, ny, nz = channel.grid.modes
    shape, dtype = (3, *batch, ny, nz, nx), channel.grid.dtype

    def adjoint(which):
        inputs = [each.clone().requires_grad_() for each in noise(2, *shape, dtype=dtype)]
        velocity, held = map(to_modes, inputs)
        end = channel.step(channel.step(channel.state(velocity), time_step, held), time_step)
        return torch.autograd.grad(to_grid(channel.velocity(end)), inputs[which], size * inputs[0].detach().flip(-1))[0]

    for which in (0, 1):
        assert_paths_agree(adjoint, which, roundings=1000)


@PRECISIONS
@pytest.mark.parametrize(
    ("modes", "points"),
    [((size, size), (size, size)) for size in (2, 4, 32, 100)]
    + [((20, 36), (20, 36)), ((70, 44), (70, 44)), ((74, 286), (74, 286)), ((18, 10), (27, 15)), ((8, 64), (12, 96))],
    ids=str,
)
def test_transforms_match_torch(modes, points, dtype):
    assert_paths_agree(to_modes, noise(3, 3, *points, dtype=dtype), modes)
    assert_paths_agree(to_grid, noise(5, modes[0], modes[1] // 2, dtype=dtype.to_complex()), points)


def test_transforms_take_views_and_empty_batches():
    values = noise(6, 8, 4, dtype=torch.float64).permute(2, 0, 1)
    assert_paths_agree(to_modes, values)
    assert_paths_agree(to_grid, to_modes(values).conj()[::2])
    assert to_grid(to_modes(values[:0])).shape == (0, 6, 8)


@PRECISIONS
@pytest.mark.parametrize("flow", FLOWS.values(), ids=FLOWS)
@pytest.mark.parametrize(
    "modes", [(32, 16, 32), (20, 33, 36), (70, 11, 44), (6, 22, 100), (2, 7, 4), (4, 8, 2)], ids=str
)
def test_step_matches_the_eager_solver(modes, flow, dtype):
    assert_steps_agree(modes, flow, dtype)


@PRECISIONS
@pytest.mark.parametrize("flow", FLOWS.values(), ids=FLOWS)
@pytest.mark.parametrize(
    ("ny", "walls", "scheme"),
    [(40, (2, 0.02), SPALART_MOSER_ROGERS), (13, (3, 0.15), euler(3)), (8, (), euler(2))],
    ids=["sharp walls", "walls that reach the centre", "no walls"],
)
def test_a_penalized_step_matches_the_eager_solver(ny, walls, scheme, flow, dtype):
    assert_steps_agree((12, ny, 10), flow, dtype, axis=PeriodicAxis(ny, *walls), scheme=scheme)


@PRECISIONS
@pytest.mark.parametrize("size", [1e-12, 1.0, 1e9])
def test_the_adjoint_of_the_cross_product_matches_autograd(size, dtype):
    pair, direction = eagerly(to_modes, noise(9, 2, 5, 12, 20, dtype=dtype)).split([6, 3])

    def adjoint(pair):
        return torch.autograd.grad(dealiased_cross(pair), pair, size * direction)[0]

    assert_paths_agree(adjoint, pair.clone().requires_grad_())


@PRECISIONS
@pytest.mark.parametrize("source_shape", [(3, 5, 1100), (5, 1100)], ids=["own sources", "one source"])
def test_mixed_multipliers_and_their_adjoint_match_autograd(source_shape, dtype):
    shapes = (3, 5, 1100), (3, 5, 2), (3, 2, 1100), source_shape
    total, shares, tables, source = inputs = [noise(*shape, dtype=dtype).requires_grad_() for shape in shapes]
    fused, eager = add_mixed(total.clone(), shares, tables, source), total + shares @ tables * source
    torch.testing.assert_close(fused, eager)
    gradients = (torch.autograd.grad(each, inputs, eager.detach()) for each in (fused, eager))
    torch.testing.assert_close(*gradients, rtol=0, atol=1e5 * torch.finfo(dtype).eps)


def test_step_keeps_its_arguments_and_forgets_a_blow_up():
    channel, state, force = rough_flow((8, 9, 6), FLOWS["flow rate"], torch.float32)
    time_step, original = channel.time_step(1e-2), state.clone()
    first = channel.step(state, time_step, force)
    assert channel.step(state * torch.nan, time_step, force).isnan().any()
    assert torch.equal(channel.step(state, time_step, force), first)
    assert torch.equal(state, original)


def test_the_adjoint_forgets_a_blow_up():
    channel, state, force = rough_flow((8, 9, 6), FLOWS["flow rate"], torch.float32)
    after = channel.step(state.requires_grad_(), channel.time_step(1e-2), force)
    first, failed, again = (
        torch.autograd.grad(after, state, size * state.detach(), retain_graph=True)[0] for size in (1, torch.nan, 1)
    )
    assert failed.isnan().any()
    assert torch.equal(first, again)


@pytest.mark.parametrize("size", [1e-12, 1e9])
def test_the_adjoint_of_a_step_keeps_its_precision_at_any_size(size):
    channel, _, _ = rough_flow((12, 14, 10), FLOWS["flow rate"], torch.float32)
    assert_adjoints_agree(channel, channel.time_step(1e-2), size=size)


@pytest.mark.parametrize("axis", [None, PeriodicAxis(14, 2, 0.05)], ids=["channel", "penalized"])
@pytest.mark.parametrize(
    ("box", "viscosity", "dt"),
    [
        ([(5.0, 2.0), (3.0, 4.0)], [1e-2, 3e-2], [1e-2, 4e-3]),
        ((5.0, 2.0), [1e-2, 3e-2], 1e-2),
        ((5.0, 2.0), 1e-2, [1e-2, 4e-3]),
        ((5.0, 2.0), 1e-2, 1e-2),
    ],
    ids=["all differ", "viscosities", "time steps", "only the states"],
)
def test_a_batch_matches_the_eager_solver(box, viscosity, dt, axis):
    grid = (PeriodicGrid if axis else Grid)((12, 14, 10), box, axis=axis)
    channel = equations_on(grid, Flow(np.array(viscosity)), SPALART_MOSER_ROGERS)
    velocity, force = to_modes(noise(2, 3, 2, 14, 10, 12, dtype=torch.float64))
    assert_paths_agree(channel.step, channel.state(velocity), channel.time_step(dt), force, roundings=300)
    assert_adjoints_agree(channel, channel.time_step(dt), batch=(2,))


@pytest.mark.parametrize("source", ["state", "dt", "force"])
def test_a_step_is_differentiable_in_each_argument(source):
    channel, state, force = rough_flow((8, 9, 6), FLOWS["flow rate"], torch.float64)
    inputs = {"state": state, "dt": torch.tensor(1e-2), "force": force.clone()}
    inputs[source].requires_grad_()
    assert channel.step(inputs["state"], channel.time_step(inputs["dt"]), inputs["force"]).requires_grad


def test_fields_of_the_wrong_shape_or_type_are_refused():
    channel, state, force = rough_flow((8, 9, 6), FLOWS["flow rate"], torch.float64)
    with pytest.raises(ValueError, match="expected shape"):
        channel.step(state, channel.time_step(1e-2), force[..., :2])
    with pytest.raises(ValueError, match="expected shape"):
        channel.velocity(state.to(torch.complex64))
    with pytest.raises(ValueError, match="no more than the points"):
        to_grid(force, (4, 4))
    with pytest.raises(TypeError, match="must be complex"):
        to_grid(force.real)
    with pytest.raises(TypeError, match="must be real"):
        to_modes(force)


def test_uneven_ranks_on_a_cpu_without_wide_vectors_match_the_eager_solver(mpirun, monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    monkeypatch.setenv("NUMBA_CPU_FEATURES", "")
    mpirun(3, sys.executable, "-m", "mpi4py", __file__, timeout=300)


if __name__ == "__main__":
    from mpi4py import MPI

    for modes in [(44, 17, 20), (6, 8, 6)]:
        assert_steps_agree(modes, FLOWS["flow rate"], torch.float64, Ranks(MPI.COMM_WORLD))
        assert_steps_agree(
            modes, FLOWS["flow rate"], torch.float64, Ranks(MPI.COMM_WORLD), axis=PeriodicAxis(modes[1], 2, 0.02)
        )
