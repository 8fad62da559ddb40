"""Durable, atomic file operations: a kill or a power failure leaves either the old file or the new one."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Large, because each read waits for the GIL when another thread is busy.
HASH_CHUNK_BYTES = 1 << 24


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the file at `path`."""
    checksum = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(HASH_CHUNK_BYTES):
            checksum.update(chunk)
    return checksum.hexdigest()


def fsync_path(path: Path) -> None:
    """Flush a file's content, or a directory's entries, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move_atomically(source: Path, target: Path) -> None:
    fsync_path(source)
    os.replace(source, target)
    fsync_path(target.parent)


def get_temporary_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds."""
    temporary_path = get_temporary_path(path)
    try:
        yield temporary_path
        move_atomically(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_json(path: Path, document: object) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(document, indent=1), encoding="utf-8")


def remove_path(path: Path) -> None:
    """Remove a file or a directory tree, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
