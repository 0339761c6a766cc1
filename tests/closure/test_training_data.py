"""The LES filter, and the file that holds its frames."""

import h5py
import pytest
import torch

from eddywall.closure.training.data_set import Description, open_data_set, write_data_set
from eddywall.closure.training.filtering import LesFilter
from eddywall.solver import chebyshev
from eddywall.solver.channel import Channel
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid, along_y
from eddywall.solver.initial import turbulent_start
from eddywall.solver.truncation import truncate

BOX, FLOW = (3.0, 1.5), Flow(1 / 2800)
FINE, COARSE = Grid((16, 33, 12), BOX), Grid((8, 12, 6), BOX)
DESCRIPTION = Description(
    modes=(4, 8, 4), box=BOX, viscosity=1e-3, re_tau=70.0, frame_velocity=0.65, interval=0.5, provenance="{}"
)
TIMES = {"train": [0.0, 0.5, 1.0], "validation": [2.0, 2.5]}


@pytest.fixture(scope="module")
def dns():
    """A few steps spread the energy over all the polynomials."""
    channel = Channel(FINE, FLOW)
    state = channel.state(turbulent_start(FINE, FLOW, 0))
    for _ in range(15):
        state = channel.step(state, channel.time_step(0.05))
    return channel.velocity(state)


def test_filtered_field_is_a_state_of_the_solver_at_unit_flow_rate(dns):
    u, v, w = filtered = LesFilter(COARSE, 33)(dns)
    channel = Channel(COARSE, FLOW)
    assert (channel.velocity(channel.state(filtered)) - filtered).abs().max() < 1e-12
    assert (1j * COARSE.kx * u + along_y(COARSE.derivative, v) + 1j * COARSE.kz * w).abs().max() < 1e-12
    assert along_y(COARSE.tensor(COARSE.axis.to_heights[[0, -1]]), filtered).abs().max() < 1e-12
    assert float(COARSE.plane_mean(u) @ COARSE.weights) == pytest.approx(1, abs=1e-13)


def test_filter_is_a_sharp_cut_off_where_y_is_resolved(dns):
    filtered = LesFilter(Grid((8, 33, 6), BOX), 33)(dns)
    torch.testing.assert_close(filtered[:, :, [0, 1, 2, -2, -1]], dns[:, :, [0, 1, 2, -2, -1], :4], rtol=0, atol=1e-11)
    assert not filtered[:, :, 3].any()


def test_what_the_filter_removes_is_orthogonal_to_les_fields(dns):
    refine = COARSE.tensor(chebyshev.interpolation(12, FINE.points))
    removed = truncate(dns, 8, 6) - along_y(refine, LesFilter(COARSE, 33)(dns))
    other = along_y(refine, turbulent_start(COARSE, FLOW, 1))
    assert removed[..., 1:].abs().max() > 1e-4
    assert (removed.conj() * other).sum((0, 1))[:, 1:].abs().max() < 1e-13


@pytest.fixture
def frames():
    return torch.randn(5, 3, 8, 4, 2, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def path(tmp_path, frames):
    write_data_set(tmp_path / "set.h5", DESCRIPTION, TIMES, frames)
    return tmp_path / "set.h5"


def test_data_set_gives_back_what_was_written(path, frames):
    with open_data_set(path) as data:
        assert data.description == DESCRIPTION
        assert (data.length("train"), data.length("validation")) == (3, 2)
        assert torch.equal(data.frames("train", [2, 0, 2]), frames[[2, 0, 2]].transpose(0, 1))
        assert torch.equal(data.frames("validation", [1])[:, 0], frames[4])


def change_a_value(file):
    file["validation/velocity"][1, 0, 0, 0, 0] = 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (change_a_value, "does not match its checksum"),
        (lambda file: file.attrs.update(viscosity=2e-3), "does not match its checksum"),
        (lambda file: file.pop("validation"), "not a whole data set"),
        (lambda file: file.attrs.update(format_version=2), "format version 1"),
        (lambda file: file.attrs.clear(), "not a filtered data set"),
    ],
)
def test_damaged_data_set_is_refused(path, damage, message):
    with h5py.File(path, "r+") as file:
        damage(file)
    with pytest.raises(ValueError, match=message), open_data_set(path):
        pass


def test_partial_data_set_is_refused(path, frames):
    def interrupted():
        yield from frames[:4]
        raise KeyboardInterrupt

    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ValueError, match="not a whole data set"), open_data_set(path):
        pass
    with pytest.raises(KeyboardInterrupt):
        write_data_set(path, DESCRIPTION, TIMES, interrupted())
    with pytest.raises(ValueError, match="not a whole data set"), open_data_set(path):
        pass
