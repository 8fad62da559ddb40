"""File locks. The operating system releases those of a process that dies."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock


def get_file_lock(path: Path) -> BaseFileLock:
    """Return this process's reentrant lock on `path`."""
    from filelock import FileLock  # Imported lazily: read-only commands take no lock, and must start quickly.

    return FileLock(path, is_singleton=True, thread_local=False)


def is_lock_held(path: Path) -> bool:
    """Return whether any running process, including this one, holds the lock on `path`."""
    lock = get_file_lock(path)
    if lock.is_locked:
        return True
    try:
        with lock.acquire(blocking=False):
            return False
    except TimeoutError:
        return True
