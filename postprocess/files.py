"""Writes files whole or not at all, and checksums them."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def flush(path: Path) -> None:
    """Wait until a file, or a folder's list of files, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, contents: bytes | memoryview) -> None:
    """Unlike the system's own, the error of a full disk names the file."""
    try:
        path.write_bytes(contents)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        write_bytes(partial, text.encode())


def sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
