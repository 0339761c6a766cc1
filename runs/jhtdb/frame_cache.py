"""The cell means of streamed frames, whole or begun, from which a download resumes."""

import json
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from eddywall.postprocess.files import replacing

FORMAT, FORMAT_VERSION = "eddywall-jhtdb-frame", 1


class FrameCache:
    """One checksummed file for each frame, with the sum so far and the number of points in it."""

    def __init__(self, folder: Path, modes: tuple[int, int, int], filter_name: str, shape: tuple[int, ...]) -> None:
        self.folder, self.shape = folder, shape
        self.settings = {"format": FORMAT, "format_version": FORMAT_VERSION, "modes": [*modes], "filter": filter_name}

    def path(self, frame: int) -> Path:
        return self.folder / f"frame-{frame:04d}.npz"

    def load(self, frame: int) -> tuple[int, np.ndarray]:
        if not (path := self.path(frame)).exists():
            return 0, np.zeros(self.shape)
        try:
            with path.open("rb") as stream, np.load(stream) as file:
                found, points, means = json.loads(file["settings"].item()), int(file["points"]), file["means"]
        except (BadZipFile, EOFError, KeyError, ValueError) as error:
            raise ValueError(f"{path} is damaged: remove it to download that frame again") from error
        for name, value in (self.settings | {"frame": frame}).items():
            if found.get(name) != value:
                raise ValueError(f"{path} has the {name} {found.get(name)}, not {value}: choose another --cache")
        return points, means

    def save(self, frame: int, points: int, means: np.ndarray) -> None:
        with replacing(self.path(frame)) as partial, partial.open("wb") as stream:
            np.savez(stream, settings=json.dumps(self.settings | {"frame": frame}), points=points, means=means)
