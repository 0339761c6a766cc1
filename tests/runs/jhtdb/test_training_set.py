"""`eddywall data import` and `data stream`, and training on what they make."""

import json

import h5py
import numpy as np
import pytest
import torch

from eddywall.closure.training.data_set import PARTS, open_data_set
from eddywall.closure.training.filtering import LesFilter
from eddywall.closure.weights import load_weights
from eddywall.postprocess.references.catalogue import KNOWN_FLOWS
from eddywall.postprocess.scores import is_fitted
from eddywall.postprocess.statistics import FittedReference, Provenance
from eddywall.runs.jhtdb import layouts
from eddywall.solver.chebyshev import gauss_points
from eddywall.solver.grid import Grid, along_y

FRAMES = range(1001, 1005)
HALVES = ("--validation", 0.5, "--gap", 0)
RECIPE = """
trajectories = [{ data = "set.h5", frames = 1, batch = 1 }]
model = { experts = 2, position_width = 4, multiplier_width = 4, pointwise_width = 2 }
training = { iterations = 1, device = "cpu" }
"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "set.h5"


@pytest.fixture
def target(out):
    return "--modes", 8, 12, 6, "--out", out


@pytest.fixture
def stream(server, target):
    """The arguments that ask for two series of two frames."""
    return "stream", "--url", server.url, "--frames", "101:121:20", "--frames", "3001:3021:20", *target


@pytest.fixture
def assert_wave(channel, out):
    """The set shows the wave as its attributes say, at the given frames of the database."""

    def check(train, validation, *, sharp=False):
        damping = 1 if sharp else np.sinc(2 / 8) * np.sinc(1 / 6)
        with open_data_set(out) as data:
            flow = data.description
            assert flow.interval == pytest.approx((train[1] - train[0]) * 0.0065 * 0.99994)
            assert (flow.box, flow.viscosity) == ((8 * np.pi, 3 * np.pi), pytest.approx(5e-5 / 0.99994))
            assert json.loads(flow.provenance)["frames"] == [*train, *validation]
            for part, frames in zip(PARTS, (train, validation), strict=True):
                times = data.file[part]["time"][()]
                np.testing.assert_allclose(times, (np.array(frames) - 1) * 0.0065 * 0.99994)
                for number, t in enumerate(times):
                    x = np.arange(8) * np.pi + flow.frame_velocity * t
                    wave = channel.wave(x, gauss_points(12), np.arange(6) * np.pi / 2, t).transpose(3, 1, 0, 2)
                    mean = wave.mean((2, 3), keepdims=True)
                    found = torch.fft.irfft2(data.frames(part, [number])[:, 0], s=(6, 8), norm="forward")
                    np.testing.assert_allclose(found, mean + damping * (wave - mean), atol=1e-6)

    return check


@pytest.mark.parametrize("layout", ["giverny", "pyJHTDB", "web"])
def test_each_layout_gives_the_wave(eddywall, write_cutout, target, assert_wave, monkeypatch, layout):
    monkeypatch.setattr(layouts, "SLAB_POINTS", 700)
    pieces = [{"x": (1, 7)}, {"x": (8, 20), "y": (10, 24)}, {"x": (8, 20), "y": (1, 9)}]
    files = [write_cutout(f"{index}.h5", layout, FRAMES, **ranges) for index, ranges in enumerate(pieces)]
    eddywall("data", "import", *files, *target, *HALVES)
    assert_wave([1001, 1002], [1003, 1004])


def test_downloaded_cutout_is_imported_in_part_and_sharply(eddywall, server, target, assert_wave, tmp_path):
    eddywall("data", "cutout", "--url", server.url, "--frames", "1:3001:600", "--out", tmp_path / "whole.h5")
    options = ("--frames", "601:3001:600", "--validation", 0.4, "--gap", 5, "--sharp")
    eddywall("data", "import", tmp_path / "whole.h5", *target, *options)
    assert_wave([601, 1201], [2401, 3001], sharp=True)


def test_stream_resumes_within_a_frame(eddywall, refusal, stream, server, out, assert_wave, tmp_path):
    server.faults = {4: "zeros"}
    assert "zero away from the walls" in refusal(*stream, "--points", 3000, "--retries", 0)
    assert not out.exists()
    assert "has the filter box, not sharp" in refusal(*stream, "--sharp")
    del server.points[4]
    server.faults = {}
    eddywall("data", *stream)
    assert sum(server.points) == 4 * 20 * 24 * 12
    assert_wave([101, 121], [3001, 3021])
    assert "exists" in refusal(*stream)
    assert not any(b"5ec2e7" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())

    out.unlink()
    cached = tmp_path / "set.h5.frames" / "frame-0121.npz"
    cached.write_bytes(cached.read_bytes()[:5000] + b"rot" + cached.read_bytes()[5003:])
    assert "frame-0121.npz is damaged" in refusal(*stream)
    cached.unlink()
    assert "(frames: 1, requests: 1)" in eddywall("data", *stream).stdout


def test_stream_skips_the_gap_and_stops_at_a_wrong_frame(eddywall, server, target, out):
    server.faults = {1: "too fast"}
    result = eddywall("data", "stream", "--url", server.url, "--frames", "1:4000:400", *target, check=False)
    assert "train frames 1:1601:400 and validation frames 3201:3601:400" in result.stdout
    assert "(frames: 7, requests: 7)" in result.stdout
    assert "frame 401 has a bulk velocity of 1.5" in result.stderr
    assert len(server.points) == 2
    assert not out.exists()


def test_recipe_trains_on_the_set_and_is_then_fitted_to_jhtdb(eddywall, stream, tmp_path):
    eddywall("data", *stream)
    (tmp_path / "recipe.toml").write_text(RECIPE)
    eddywall("train", tmp_path / "recipe.toml", "--out", tmp_path / "weights")
    check = json.loads((tmp_path / "weights.log.jsonl").read_text().splitlines()[-1])
    assert 0 < check["trajectory"][0] < 0.1
    fitted = [FittedReference(*each) for each in load_weights(tmp_path / "weights")[1].references.items()]
    run = Provenance(case="", version="", closure="weights", fitted_references=fitted)
    assert is_fitted(run, KNOWN_FLOWS["jhtdb"])
    assert not is_fitted(run, KNOWN_FLOWS["mkm590"])


def test_projection_removes_a_pressure_like_part():
    """It is not solenoidal, and is orthogonal to all that is: the gradient of a potential, in Chebyshev's weight."""
    grid = Grid((4, 12, 4), (8 * np.pi, 3 * np.pi))
    potential = torch.randn(12, 4, 2, dtype=torch.complex128, generator=torch.Generator().manual_seed(0))
    potential[:, 2] = potential[:, 0, 0] = 0
    field = torch.stack([1j * grid.kx * potential, -along_y(grid.derivative.T, potential), 1j * grid.kz * potential])
    field[0, :, 0, 0] = 1.5 * (1 - grid.y.flatten() ** 2)
    assert LesFilter(grid, 12)(field)[..., 1].abs().max() < 1e-10


def assign(name, index, value):
    return lambda file: file[name].__setitem__(index, value)


@pytest.mark.parametrize(
    ("layout", "damage", "message"),
    [
        ("pyJHTDB", lambda file: file.attrs.update(x_step=2), "strides alias"),
        ("pyJHTDB", lambda file: file.attrs.update(filterWidth=4), "filterWidth is 4"),
        ("pyJHTDB", lambda file: file.attrs.update(dataset="channel5200"), "from the dataset 'channel5200'"),
        ("pyJHTDB", lambda file: file.attrs.update(z_end=13), "outside the channel"),
        ("pyJHTDB", lambda file: file.attrs.pop("y_start"), "lacks the attribute y_start"),
        ("pyJHTDB", lambda file: file.attrs.update(format=layouts.FORMAT, format_version=2), "format version 2"),
        ("pyJHTDB", lambda file: file.pop("Velocity_1004"), "not the frames 1001:1004:1"),
        ("pyJHTDB", lambda file: file.clear(), "no array named"),
        ("pyJHTDB", assign("ycoor", ..., np.linspace(-1, 1, 24)), "ycoor is not that of the channel"),
        ("pyJHTDB", assign("Velocity_1004", 11, 0), "zero away from the walls, in Velocity_1004"),
        ("web", assign("u10010", (3, 3, 3), -999.9), "unfilled points"),
        ("web", assign("_start", 0, 7), "their times are unknown"),
        ("web", assign("_size", 1, 10), "without strides"),
    ],
)
def test_damaged_cutout_leaves_no_set(refusal, write_cutout, target, out, layout, damage, message):
    path = write_cutout("cutout.h5", layout, FRAMES)
    with h5py.File(path, "r+") as file:
        damage(file)
    assert message in refusal("import", path, *target, *HALVES)
    assert not out.exists()


def test_files_that_are_no_cutouts_are_refused(refusal, write_cutout, target, tmp_path):
    path = write_cutout("cutout.h5", "web", FRAMES)
    path.write_bytes(path.read_bytes()[:-100])
    assert "truncated file" in refusal("import", path, *target)
    path.write_text("\n<!DOCTYPE html><title>502</title>")
    assert "is a web page" in refusal("import", path, *target)
    assert "is not a file" in refusal("import", tmp_path, *target)


def test_files_must_hold_whole_equally_spaced_frames(refusal, write_cutout, target):
    whole, half = write_cutout("whole.h5", "web", FRAMES), write_cutout("half.h5", "web", FRAMES, x=(1, 10))
    later = write_cutout("later.h5", "web", range(1006, 1008))
    for arguments, message in (
        ((half,), "a smaller box is not periodic"),
        ((half, half), "overlap in frame 1001"),
        ((whole, later), "steps of 1, but from 1004 to 1006"),
        ((whole, "--frames", "1001:1005"), "no file holds frame 1005"),
        ((whole,), "fewer than 2 frames"),
        ((whole, "--modes", 12, 12, 6), "more than the [10, 12, 6]"),
        ((whole, "--modes", 7, 12, 5), "must be even"),
    ):
        assert message in refusal("import", *target, *arguments)
