"""`eddywall data cutout` against a local service and its faults."""

import logging
import socket
import traceback
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from eddywall.runs.jhtdb import cutout as cutout_module
from eddywall.runs.jhtdb import database
from eddywall.runs.jhtdb.credentials import Token
from eddywall.runs.jhtdb.service import Service

TESTING_TOKEN = "edu.jhu.pha.turbulence.testing-000000"
FAULTS = {
    "server fault": "HTTP 503: Busy",
    "rate limit": "HTTP 429",
    "page": "is a web page",
    "cut short": "connection broke",
    "hang up": "connection broke",
    "zeros": "zero away from the walls",
    "hole": "zero away from the walls",
    "unfilled": "unfilled points",
    "nan": "unfilled points",
    "short": "has the shape",
    "elsewhere": "xcoor is not that of the channel",
    "other frame": "does not hold this frame",
    "transposed": "its axes are",
}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "box.h5"


@pytest.fixture
def cutout(server, out):
    """The arguments that ask for two frames of 60 points, in four requests."""
    box = ("--x", "3:7", "--y", "1:4", "--z", "10:12")
    return "cutout", "--url", server.url, "--out", out, "--frames", "11:31:20", *box, "--points", 50


@pytest.fixture
def assert_whole(channel, out):
    def check():
        with h5py.File(out) as file:
            for frame in (11, 31):
                velocity, axes = channel.stored(frame, x=(3, 7), y=(1, 4), z=(10, 12))
                np.testing.assert_array_equal(file[f"velocity_{frame:04d}"], velocity)
            for name, values in axes.items():
                np.testing.assert_allclose(file[name], values)

    return check


def test_box_is_announced_and_then_tiled(eddywall, refusal, cutout, server, out, assert_whole):
    first_line = eddywall("data", *cutout).stdout.splitlines()[0]
    assert "1.406 KiB of velocities" in first_line
    assert "requests: 4" in first_line
    assert server.points == [48, 12, 48, 12]
    assert "exists" in refusal(*cutout)
    assert_whole()
    with pytest.importorskip("xarray").open_dataset(out, engine="h5netcdf") as dataset:
        assert dataset["velocity_0011"].dims == ("zcoor", "ycoor", "xcoor", "values")


def test_testing_token_keeps_to_its_limit(eddywall, refusal, server, out, monkeypatch):
    server.token = TESTING_TOKEN
    monkeypatch.setenv("JHTDB_TOKEN", TESTING_TOKEN)
    arguments = ("cutout", "--url", server.url, "--out", out, "--frames")
    assert "too many for the public testing token" in refusal(*arguments, "1:4000", "--yes")
    eddywall("data", *arguments, 1)
    assert max(server.points) <= 4096 < sum(server.points) == 20 * 24 * 12


def test_large_download_needs_consent_and_room(eddywall, refusal, server, out, monkeypatch):
    monkeypatch.setattr(database, "CHANNEL", database.Database((2048, 512, 1536)))
    monkeypatch.setattr(cutout_module.shutil, "disk_usage", lambda path: SimpleNamespace(free=2**30))
    arguments = ("cutout", "--url", server.url, "--out", out, "--frames", 1)
    result = eddywall("data", *arguments, check=False)
    assert "18 GiB of velocities" in result.stdout
    assert "requests: 768" in result.stdout
    assert "pass --yes" in result.stderr
    assert "18 GiB will not fit in the 1 GiB" in refusal(*arguments, "--yes")
    assert server.points == []


@pytest.mark.parametrize(("fault", "message"), FAULTS.items())
def test_lasting_fault_gives_no_file_and_resumes(eddywall, refusal, cutout, server, out, assert_whole, fault, message):
    server.faults = {2: fault, 3: fault}
    assert message in refusal(*cutout, "--retries", 1)
    assert not out.exists()
    eddywall("data", *cutout)
    assert server.points[4:] == [48, 12]
    assert_whole()


def test_passing_faults_are_retried_with_growing_pauses(eddywall, cutout, server, assert_whole):
    server.faults = dict(enumerate(["server fault", "zeros", "page", "rate limit", None, "hang up"]))
    assert eddywall("data", *cutout).stdout.count("Trying again") == 5
    assert server.waits == [4, 8, 7]
    assert_whole()


def test_silent_service_times_out(refusal, cutout, server):
    server.faults = {0: "silence", 1: "silence"}
    assert "no reply in 0.02 s" in refusal(*cutout, "--timeout", 0.02, "--retries", 1)


@pytest.mark.parametrize(("fault", "message"), [("refusal", "HTTP 400: Too many points"), ("redirect", "HTTP 302")])
def test_refusal_is_not_retried(refusal, cutout, server, fault, message):
    server.faults = {0: fault}
    assert message in refusal(*cutout)
    assert len(server.points) == 1


def test_unreachable_service_fails_at_once(refusal, cutout, server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "cannot reach" in refusal(*cutout, "--url", f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert server.waits == []


def test_begun_download_is_kept_apart(eddywall, refusal, cutout, server, out, assert_whole):
    server.faults = {1: "refusal"}
    refusal(*cutout)
    partial = out.with_name(".box.h5.download")
    assert "unfinished" in refusal("import", partial, "--modes", 8, 12, 6, "--out", out)
    assert "another download (x_end = 7)" in refusal(*cutout, "--x", "3:8")
    eddywall("data", *cutout, "--points", 1000)
    assert server.points[2:] == [12, 60]
    assert_whole()


def test_token_is_never_shown(eddywall, cutout, channel, server, tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    monkeypatch.delenv("JHTDB_TOKEN")
    (token_file := tmp_path / "token").write_text(f"{server.token}\n")
    server.faults = {0: "server fault", 1: "hang up"}
    result = eddywall("data", *cutout, "--token-file", token_file)
    mistyped = eddywall("data", *cutout, "--token-file", server.token, check=False)
    token_file.unlink()

    token, server.token = Token(server.token), "another"
    service = Service(channel.database, server.url, token, points=1, retries=0, timeout=5, say=print)
    with service, pytest.raises(OSError, match="HTTP 401: Unknown token <token> in <url>") as caught:
        service.velocity(1, channel.database.whole)
    assert caught.value.__context__ is None
    assert "GET" in caplog.text
    shown = [result.stdout, mistyped.stderr, caplog.text, repr(token), *traceback.format_exception(caught.value)]
    shown += [path.read_text("latin-1") for path in tmp_path.iterdir()]
    assert [text for text in shown if "5ec2e7" in text or server.url in text] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--x", "1:20:2"), "--x: a stride would alias"),
        (("--y", "0:4"), "--y: should be a range such as 1:24"),
        (("--z", "5:13"), "--z: should be a range such as 1:12"),
        (("--frames", "4001"), "--frames: should be"),
        (("--frames", "1:9:0"), "--frames: should be"),
        (("--points", 2**28 + 1), "--points: should be"),
        (("--retries", -1), "--retries: should be"),
        (("--timeout", "nan"), "--timeout: should be"),
        (("--url", "127.0.0.1"), "--url: should be"),
    ],
)
def test_bad_options_are_refused_before_any_request(refusal, cutout, server, options, message):
    assert message in refusal(*cutout, *options)
    assert server.points == []


@pytest.mark.parametrize(("token", "message"), [("", "set JHTDB_TOKEN"), ("two words", "the token and nothing else")])
def test_token_is_required(refusal, cutout, monkeypatch, token, message):
    monkeypatch.setenv("JHTDB_TOKEN", token)
    assert message in refusal(*cutout)


def test_token_does_not_leave_the_machine_unencrypted(refusal, cutout, server, monkeypatch):
    monkeypatch.setattr("eddywall.runs.jhtdb.service.LOOPBACK", ())
    assert "use https" in refusal(*cutout)
    assert server.points == []
