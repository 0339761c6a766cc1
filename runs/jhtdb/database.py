"""The grid and the frames of JHTDB's channel, and what a true piece of it looks like."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eddywall.runs.jhtdb.boxes import Box

LENGTHS = (8 * math.pi, 3 * math.pi)
VISCOSITY, BULK_VELOCITY = 5e-5, 0.99994
FRAMES, FRAME_INTERVAL = 4000, 0.0065
GRID_VELOCITY = 0.45  # the stored grid travels downstream, though velocities are those that the walls see
SPLINE_DEGREE, STRETCHING = 7, 0.99
FASTEST = 3.0  # no velocity comes near this; unfilled points hold -999.9
BYTES_PER_POINT = 12
# Above the rounding of float32, and well below the smallest spacing.
COORDINATE_TOLERANCES = {"zcoor": 1e-4, "ycoor": 2e-6, "xcoor": 1e-4}


def frame_time(frame: int) -> float:
    """In the database's units."""
    return (frame - 1) * FRAME_INTERVAL


@dataclass(frozen=True)
class Database:
    """`points` (nx, ny, nz): Fourier in x and z, and B-splines in y."""

    points: tuple[int, int, int]

    @property
    def whole(self) -> Box:
        return Box(*map(range, self.points[::-1]))

    @cached_property
    def knots(self) -> np.ndarray:
        sines = np.sin(STRETCHING * math.pi / 2 * np.linspace(-1, 1, self.points[1] - SPLINE_DEGREE + 1))
        return np.pad(sines / sines[-1], SPLINE_DEGREE, mode="edge")

    @cached_property
    def y(self) -> np.ndarray:
        """The splines' Greville points, from wall to wall."""
        return sliding_window_view(self.knots[1:-1], SPLINE_DEGREE).mean(axis=1)

    def coordinates(self, box: Box) -> dict[str, np.ndarray]:
        """As cutouts give them: on the travelling grid."""
        (nx, _, nz), (length_x, length_z) = self.points, LENGTHS
        return {
            "zcoor": np.array(box.z) * (length_z / nz),
            "ycoor": self.y[box.y],
            "xcoor": np.array(box.x) * (length_x / nx),
        }

    def check_coordinates(self, box: Box, given: Mapping[str, Any]) -> None:
        for name, expected in self.coordinates(box).items():
            values = np.asarray(given[name], dtype=np.float64)
            if values.shape != expected.shape or not np.abs(values - expected).max() <= COORDINATE_TOLERANCES[name]:
                raise ValueError(f"its {name} is not that of the channel at {box}")

    def check_velocity(self, box: Box, velocity: np.ndarray) -> None:
        if velocity.shape != (*box.shape, 3):
            raise ValueError(f"its velocity has the shape {velocity.shape}, not {(*box.shape, 3)}")
        if not -FASTEST < velocity.min() <= velocity.max() < FASTEST:
            raise ValueError("it has unfilled points or impossible velocities")
        heights = np.array(box.y)
        off_walls = (heights > 0) & (heights < self.points[1] - 1)
        is_still = (velocity[..., 0] == 0) & (velocity[..., 1] == 0) & (velocity[..., 2] == 0)
        if is_still[:, off_walls].any():
            raise ValueError("its velocity is zero away from the walls")

    def parse_frames(self, text: str) -> range:
        """`N`, `FIRST:LAST` or `FIRST:LAST:STEP`."""
        return _parse_range("--frames", text, FRAMES)

    def parse_box(self, x: str | None, y: str | None, z: str | None) -> Box:
        """Each is `N`, `FIRST:LAST`, or None for the whole axis."""
        spans = []
        for option, text, size in zip(("--x", "--y", "--z"), (x, y, z), self.points, strict=True):
            span = _parse_range(option, f"1:{size}" if text is None else text, size)
            if span.step != 1:
                raise ValueError(f"{option}: a stride would alias, since the service subsamples and does not filter")
            spans.append(range(span.start - 1, span.stop - 1))
        return Box(*spans[::-1])


def _parse_range(option: str, text: str, most: int) -> range:
    if match := re.fullmatch(r"(\d+)(?::(\d+)(?::(\d+))?)?", text):
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if 1 <= first <= last <= most and step:
            return range(first, last + 1, step)
    raise ValueError(f"{option}: should be a range such as 1:{most}, ascending and within those ends, not {text!r}")


CHANNEL = Database((2048, 512, 1536))
