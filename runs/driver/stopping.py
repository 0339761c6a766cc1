"""Reasons to checkpoint and stop early: a signal, or the wall clock."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)


class StopRequest:
    """This rank's wish to stop."""

    def __init__(self, wall_clock_limit: float | None) -> None:
        self.deadline = None if wall_clock_limit is None else time.monotonic() + wall_clock_limit
        self.signalled = False

    def __bool__(self) -> bool:
        return self.signalled or (self.deadline is not None and time.monotonic() > self.deadline)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Python delivers signals to the main thread only; in another this does nothing."""
        is_main = threading.current_thread() is threading.main_thread()
        earlier = {number: signal.signal(number, self._note) for number in STOP_SIGNALS if is_main}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.signalled = True
