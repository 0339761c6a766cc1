"""An output file that no command may overwrite."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from eddywall.runs.driver.folder import locked_file


@contextmanager
def new_output(out: Path, say: Callable[[str], None]) -> Iterator[None]:
    """Hold the lock of `out`, which must not exist."""
    with locked_file(out, say):
        if out.exists():
            raise ValueError(f"--out: {out} exists; remove it, or name another file")
        yield
