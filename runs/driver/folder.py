"""The output folder of a run, which belongs to one run only."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

SUMMARY_FILE, CHECKPOINT_FOLDER, SNAPSHOT_FOLDER, LOCK_FILE = "summary.json", "checkpoints", "snapshots", ".lock"


def locked(folder: Path, say: Callable[[str], None]) -> AbstractContextManager[None]:
    """Make the folder and hold its lock, which the system releases however this process ends."""
    return _holding(folder / LOCK_FILE, folder, say)


def locked_file(path: Path, say: Callable[[str], None]) -> AbstractContextManager[None]:
    """The same for an output that is one file, which shares its folder with others."""
    if path.is_dir():
        raise ValueError(f"--out: {path} is a folder; name the file to write")
    return _holding(path.with_name(f".{path.name}{LOCK_FILE}"), path, say)


@contextmanager
def _holding(lock_path: Path, out: Path, say: Callable[[str], None]) -> Iterator[None]:
    folder = lock_path.parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = lock_path.open("a")
    except OSError as error:
        raise ValueError(f"--out: cannot write in the folder {folder}: {error.strerror}") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(f"--out: another run is using {out}") from None
        except OSError as error:
            say(f"Warning: this file system has no locks ({error.strerror}); start no second run in {out}")
        yield
