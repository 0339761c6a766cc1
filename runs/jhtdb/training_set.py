"""`eddywall data import` and `data stream`: whole frames of JHTDB in, a training set on an LES grid out."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from torch import Tensor

from eddywall.closure.training.data_set import PARTS, Part
from eddywall.runs.data_sets import FEWEST_FRAMES, publish, split_by_time
from eddywall.runs.driver.folder import locked
from eddywall.runs.jhtdb.boxes import Box
from eddywall.runs.jhtdb.frame_cache import FrameCache
from eddywall.runs.jhtdb.layouts import Piece, read_pieces
from eddywall.runs.jhtdb.les_frames import LesFrames, les_time
from eddywall.runs.jhtdb.service import Service
from eddywall.runs.jhtdb.transfer import Transfer
from eddywall.runs.new_output import new_output

type Say = Callable[[str], None]
type Parts = dict[Part, list[int]]


def import_files(
    paths: Sequence[Path], frames: Sequence[int], les: LesFrames, out: Path, *, validation: float, gap: float, say: Say
) -> None:
    """Without `frames`, all that the files hold."""
    pieces = defaultdict(list)
    for path in paths:
        for piece in read_pieces(path, les.database):
            pieces[piece.frame].append(piece)
    frames = frames or list(pieces)
    for frame in frames:
        _check_whole(frame, pieces[frame], les.database.whole)

    def state(frame: int) -> Tensor:
        say(f"Filtering frame {frame}")
        means = np.zeros(les.box_filter.shape)
        for piece in pieces[frame]:
            for slab, velocity in piece.slabs(les.database):
                means += les.box_filter.share(slab, velocity)
        return les.state(frame, means)

    with new_output(out, say):
        _write(out, les, _split(frames, validation, gap, say), state, say)


def stream_frames(
    service: Service,
    frames: Sequence[int],
    les: LesFrames,
    out: Path,
    folder: Path,
    *,
    validation: float,
    gap: float,
    agreed: bool,
    say: Say,
) -> None:
    """Only the frames of the two parts are downloaded, and only their cell means are kept, in `folder`."""
    cache = FrameCache(folder, les.grid.modes, les.filter_name, les.box_filter.shape)
    if folder.resolve().is_relative_to(out.resolve()):
        raise ValueError("--cache: should be a folder apart from --out")

    def state(frame: int) -> Tensor:
        points, means = cache.load(frame)
        for tile, velocity in transfer.tiles(frame):
            points += tile.points
            means += les.box_filter.share(tile, velocity)
            cache.save(frame, points, means)
        try:
            return les.state(frame, means)
        except ValueError as error:
            raise ValueError(f"{error}: remove {cache.path(frame)} to download it again") from None

    with new_output(out, say):
        parts = _split(frames, validation, gap, say)
        with locked(folder, say):
            done = {frame: cache.load(frame)[0] for part in PARTS for frame in parts[part]}
            transfer = Transfer(service, les.database.whole, done, say)
            transfer.announce(agreed=agreed)
            _write(out, les, parts, state, say)
    say(f"{folder} keeps the filtered frames, for another split or a longer series")


def _check_whole(frame: int, pieces: list[Piece], whole: Box) -> None:
    if not pieces:
        raise ValueError(f"--frames: no file holds frame {frame}")
    starts, stops = np.array([[(span.start, span.stop) for span in piece.box] for piece in pieces]).transpose(2, 0, 1)
    for index, piece in enumerate(pieces):
        overlaps = ((starts[:index] < stops[index]) & (starts[index] < stops[:index])).all(axis=1)
        if overlaps.any():
            raise ValueError(f"{pieces[overlaps.argmax()].path} and {piece.path} overlap in frame {frame}")
    if (points := sum(piece.box.points for piece in pieces)) < whole.points:
        raise ValueError(
            f"the files hold {points} of the {whole.points} points of frame {frame}. Training needs all of {whole}, "
            "because a smaller box is not periodic or lacks a wall"
        )


def _split(frames: Sequence[int], validation: float, gap: float, say: Say) -> Parts:
    """One equally spaced series is split by time. Two, at least `gap` apart, are the two parts."""
    frames = sorted(set(frames))
    steps = [later - earlier for earlier, later in pairwise(frames)]
    breaks = [index + 1 for index, step in enumerate(steps) if step != min(steps)]
    parts: Parts
    if not breaks:
        parts = split_by_time({frame: les_time(frame) for frame in frames}, validation, gap)
    else:
        earlier, later = frames[: breaks[0]], frames[breaks[0] :]
        apart = les_time(later[0]) - les_time(earlier[-1])
        if len(breaks) > 1 or min(len(earlier), len(later)) < FEWEST_FRAMES or not apart >= gap >= 0:
            raise ValueError(
                f"the frames go in steps of {min(steps)}, but from {earlier[-1]} to {later[0]}: give one equally "
                f"spaced series, or two with the same step that lie at least --gap {gap:g} apart"
            )
        parts = {"train": earlier, "validation": later}
    series = " and ".join(f"{part} frames {each[0]}:{each[-1]}:{min(steps)}" for part, each in parts.items())
    say(f"Taking {series}, enough for a recipe with frames = {min(map(len, parts.values())) - 1}")
    return parts


def _write(out: Path, les: LesFrames, parts: Parts, state: Callable[[int], Tensor], say: Say) -> None:
    frames = [frame for part in PARTS for frame in parts[part]]
    times = {part: [les_time(frame) for frame in parts[part]] for part in PARTS}
    say(publish(out, les.describe(frames), times, map(state, frames)))
