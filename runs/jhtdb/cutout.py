"""`eddywall data cutout`: a box of the channel, downloaded into one file of giverny's layout."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from eddywall.postprocess.files import flush, replacing
from eddywall.runs.jhtdb.boxes import Box
from eddywall.runs.jhtdb.database import BYTES_PER_POINT, Database
from eddywall.runs.jhtdb.layouts import FORMAT, FORMAT_VERSION, POINTS_LEFT
from eddywall.runs.jhtdb.service import Service
from eddywall.runs.jhtdb.transfer import Transfer, readable_size
from eddywall.runs.new_output import new_output


def download_cutout(
    service: Service, frames: range, box: Box, out: Path, *, agreed: bool, say: Callable[[str], None]
) -> None:
    """Tiles go into a hidden file, which takes the name `out` when it is whole."""
    partial, attributes = out.with_name(f".{out.name}.download"), _attributes(frames, box)
    total = len(frames) * box.points
    with new_output(out, say):
        left = _points_left(partial, attributes) if partial.exists() else total
        done = {frame: min(max(total - left - index * box.points, 0), box.points) for index, frame in enumerate(frames)}
        transfer = Transfer(service, box, done, say)
        transfer.announce(agreed=agreed)
        if (needed := left * BYTES_PER_POINT) > (free := shutil.disk_usage(out.parent).free):
            raise OSError(f"--out: {readable_size(needed)} will not fit in the {readable_size(free)} that are free")
        if left == total:
            _lay_out(partial, service.database, frames, box, attributes)
        # Through a Python file a full disk is an OSError, where HDF5's own driver may crash.
        with partial.open("r+b") as stream, h5py.File(stream, "r+") as file:
            for frame in frames:
                for tile, velocity in transfer.tiles(frame):
                    file[f"velocity_{frame:04d}"][tile.within(box)] = velocity
                    file.flush()
                    os.fsync(stream.fileno())  # a tile is on the disk before it is counted
                    left -= tile.points
                    file[POINTS_LEFT][()] = left
                    file.flush()
        flush(partial)
        partial.replace(out)
    say(f"{out} holds {box} (frames: {len(frames)})")


def _attributes(frames: range, box: Box) -> dict[str, Any]:
    attributes = {"format": FORMAT, "format_version": FORMAT_VERSION, "dataset": "channel", "filterWidth": 1}
    for axis, span in zip("zyx", box, strict=True):
        attributes |= {f"{axis}_start": span.start + 1, f"{axis}_end": span.stop, f"{axis}_step": 1}
    return attributes | {"t_start": frames[0], "t_end": frames[-1], "t_step": frames.step}


def _points_left(partial: Path, attributes: dict[str, Any]) -> int:
    try:
        with h5py.File(partial, "r", locking=False) as file:
            found, left = dict(file.attrs), int(file[POINTS_LEFT][()])
    except (OSError, KeyError, RuntimeError) as error:
        raise ValueError(f"{partial} is damaged: remove it to start again") from error
    if changed := [f"{name} = {found.get(name)}" for name, value in attributes.items() if found.get(name) != value]:
        raise ValueError(f"{partial} is part of another download ({', '.join(changed)}): finish it, or remove it")
    return left


def _lay_out(partial: Path, database: Database, frames: range, box: Box, attributes: dict[str, Any]) -> None:
    """Give every array its place, so that the download changes only numbers and a crash cannot break the file."""
    with replacing(partial) as draft, draft.open("w+b") as stream, h5py.File(stream, "w") as file:
        file.attrs.update(attributes)
        file[POINTS_LEFT] = len(frames) * box.points
        axes = database.coordinates(box) | {"values": np.arange(3)}
        for name, values in axes.items():
            file.create_dataset(name, data=values).make_scale(name)
        for frame in frames:
            velocity = file.create_dataset(f"velocity_{frame:04d}", (*box.shape, 3), np.float32)
            velocity[-1, -1, -1] = 0
            for dimension, name in zip(velocity.dims, axes, strict=True):
                dimension.attach_scale(file[name])
