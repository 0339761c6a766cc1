"""A small database that holds a known travelling wave, served on the loopback address or written to files."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import h5py
import numpy as np
import pytest
import urllib3.util.retry

from eddywall.runs.jhtdb import database

SMALL = database.Database((20, 24, 12))
TOKEN = "edu.example.someone-5ec2e7+/="


def travelling_wave(x, y, z, t):
    """Solenoidal, still at the walls, at a bulk velocity of 1, and moving at 0.8 past the walls: [z, y, x, 3]."""
    z, y, x = np.meshgrid(z, y, x, indexing="ij")
    phase, wall = (x - 0.8 * t) / 2 + 2 * z / 3, 1 - y**2
    u = 1.25 * (1 - y**4) + 0.2 * y * wall * np.sin(phase) - 0.04 * wall * np.cos(phase)
    return np.stack([u, 0.025 * wall**2 * np.cos(phase), 0.03 * wall * np.cos(phase)], axis=-1)


def stored(frame, x=(1, 20), y=(1, 24), z=(1, 12)):
    """The velocity and the coordinates that the database gives for ranges that count from 1."""
    i, j, k = (np.arange(first - 1, last) for first, last in (x, y, z))
    axes, t = {"xcoor": i * 8 * np.pi / 20, "ycoor": SMALL.y[j], "zcoor": k * 3 * np.pi / 12}, (frame - 1) * 0.0065
    velocity = 0.99994 * travelling_wave(axes["xcoor"] + 0.45 * t, axes["ycoor"], axes["zcoor"], 0.99994 * t)
    return velocity.astype(np.float32), axes


@pytest.fixture(autouse=True)
def channel(monkeypatch):
    monkeypatch.setattr(database, "CHANNEL", SMALL)
    return SimpleNamespace(database=SMALL, wave=travelling_wave, stored=stored)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, query = self.server, dict(parse_qsl(urlsplit(self.path).query))
        ranges = {axis: (int(query[f"{axis}s"]), int(query[f"{axis}e"])) for axis in "xyz"}
        fixed = {"function": "velocity", "dataset": "channel", "te": query["ts"], "filter_width": "1"}
        if not (fixed | {f"stride{axis}": "1" for axis in "txyz"}).items() <= query.items():
            return self.reply(400, {"description": "Bad query"})
        if query["token"] != server.token:
            return self.reply(401, {"description": ["Unknown token", query["token"], f"in {self.path}"]})
        frame, fault = int(query["ts"]), server.faults.get(len(server.points))
        velocity, axes = stored(frame, **ranges)
        server.points.append(velocity[..., 0].size)
        variable = {"dims": ["zcoor", "ycoor", "xcoor", "values"]}
        match fault:
            case "server fault":
                return self.reply(503, {"description": f"Busy with {self.path}"})
            case "rate limit":
                return self.reply(429, b"", {"Retry-After": 7})
            case "refusal":
                return self.reply(400, {"description": "Too many points"})
            case "redirect":
                return self.reply(302, b"", {"Location": self.path})
            case "page":
                return self.reply(200, b"<html>Service unavailable</html>")
            case "cut short":
                return self.reply(200, b'{"data_vars": ', {"Content-Length": 1000})
            case "silence":
                return self.rfile.read()  # until the client hangs up
            case "hang up":
                return None
            case "zeros":
                velocity[:] = 0
            case "hole":
                velocity[-1, 2, -1] = 0
            case "unfilled":
                velocity[0, 0, 0] = -999.9
            case "nan":
                velocity[0, 0, 0, 1] = np.nan
            case "short":
                velocity = velocity[1:]
            case "elsewhere":
                axes["xcoor"] += 8 * np.pi / 20
            case "other frame":
                frame += 1
            case "transposed":
                variable["dims"] = ["xcoor", "ycoor", "zcoor", "values"]
            case "too fast":
                velocity *= 1.5
        variables = {f"velocity_{frame:04d}": variable | {"data": velocity.tolist()}}
        self.reply(200, {"data_vars": variables, "coords": {name: {"data": axes[name].tolist()} for name in axes}})

    def reply(self, status, body, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        """The tests search stderr for the token."""


@pytest.fixture
def server(monkeypatch):
    """`faults` maps a request's number to its fault; `points` and `waits` record the requests and the pauses."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("JHTDB_TOKEN", TOKEN)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.token, httpd.faults, httpd.points, httpd.waits = TOKEN, {}, [], []
        httpd.url = f"http://127.0.0.1:{httpd.server_port}/cutout"
        monkeypatch.setattr(urllib3.util.retry, "time", SimpleNamespace(sleep=httpd.waits.append))
        Thread(target=httpd.serve_forever, args=(0.002,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.fixture
def refusal(eddywall):
    """`refusal(command, ...)` is the one line with which a `data` command fails."""

    def call(*arguments):
        result = eddywall("data", *arguments, check=False)
        assert result.returncode == 1
        assert result.stderr.count("\n") == 1
        return result.stderr

    return call


@pytest.fixture
def write_cutout(tmp_path):
    """`write_cutout(name, layout, frames, x=..., y=..., z=...)` writes a file as each of JHTDB's tools does."""

    def write(name, layout, frames, **ranges):
        path, ranges = tmp_path / name, {"x": (1, 20), "y": (1, 24), "z": (1, 12)} | ranges
        fields, axes = {frame: stored(frame, **ranges)[0] for frame in frames}, stored(1, **ranges)[1]
        attributes = {"filterWidth": 1, "t_start": frames[0], "t_end": frames[-1], "t_step": frames.step}
        for axis, (first, last) in ranges.items():
            attributes |= {f"{axis}_start": first, f"{axis}_end": last, f"{axis}_step": 1}
        if layout == "giverny":
            dimensions = ["zcoor", "ycoor", "xcoor", "values"]
            variables = {f"velocity_{frame:04d}": (dimensions, field) for frame, field in fields.items()}
            dataset = pytest.importorskip("xarray").Dataset(variables, axes, attributes | {"dataset": "channel"})
            dataset.to_netcdf(path, engine="h5netcdf")
            return path
        with h5py.File(path, "w") as file:
            if layout == "pyJHTDB":
                file.attrs.update(attributes, dataset=np.bytes_("channel"))
                file.update({f"Velocity_{frame:04d}": field for frame, field in fields.items()})
                file.update({name: values.astype(np.float32) for name, values in axes.items()})
            else:
                file["_start"] = [frames[0] - 1, *(first - 1 for first, _ in ranges.values())]
                file["_size"] = [len(frames), *(last - first + 1 for first, last in ranges.values())]
                file.update({f"u{10 * (frame - 1):05d}": field for frame, field in fields.items()})
        return path

    return write
