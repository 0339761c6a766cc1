"""A download of one box at several frames: its size, stated first, and then its tiles."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from eddywall.runs.jhtdb.boxes import Box
from eddywall.runs.jhtdb.database import BYTES_PER_POINT
from eddywall.runs.jhtdb.service import Service

TEXT_BYTES_PER_POINT = 62  # three numbers of 17 digits, as JSON
UNASKED_BYTES = 2**30
MOST_TESTING_REQUESTS = 1000
PROGRESS_SECONDS = 10.0


def readable_size(size: float) -> str:
    power = min(max(int(size).bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


class Transfer:
    """`done` has, for each frame, the points that an earlier download got."""

    def __init__(self, service: Service, box: Box, done: Mapping[int, int], say: Callable[[str], None]) -> None:
        self.service, self.box, self.done, self.say = service, box, done, say
        self.points = sum(box.points - count for count in done.values())
        self._received, self._started, self._shown = 0, time.monotonic(), time.monotonic()

    def announce(self, *, agreed: bool) -> None:
        """State the size, and refuse a large one unless it is `agreed`."""
        box, most, text = self.box, self.service.points, self.points * TEXT_BYTES_PER_POINT
        frames = Counter(count for count in self.done.values() if count < box.points)
        requests = sum(alike * box.count_tiles(most, skip=count) for count, alike in frames.items())
        self.say(
            f"To download: {readable_size(self.points * BYTES_PER_POINT)} of velocities, sent as about "
            f"{readable_size(text)} of text (frames: {frames.total()}, requests: {requests})"
        )
        if self.service.token.is_for_testing and requests > MOST_TESTING_REQUESTS:
            raise ValueError(f"{requests} requests are too many for the public testing token: ask JHTDB for your own")
        if text > UNASKED_BYTES and not agreed:
            raise ValueError(f"pass --yes to download {readable_size(text)}")

    def tiles(self, frame: int) -> Iterator[tuple[Box, np.ndarray]]:
        """What is left of `frame`, with its velocities."""
        for tile in self.box.tiles(self.service.points, skip=self.done[frame]):
            yield tile, self.service.velocity(frame, tile)
            self._received += tile.points
            if (now := time.monotonic()) - self._shown >= PROGRESS_SECONDS:
                self._shown, share = now, self._received / self.points
                minutes = (now - self._started) * (1 / share - 1) / 60
                self.say(f"Frame {frame}: {share:.1%} of the download done, {minutes:.0f} min left")
