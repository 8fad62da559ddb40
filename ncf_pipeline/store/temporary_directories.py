"""Temporary directories on the store's file system. Each is locked while its process is running."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ncf_pipeline.errors import UsageError
from ncf_pipeline.store.filesystem import remove_path
from ncf_pipeline.store.locks import get_file_lock, is_lock_held

LOCK_FILE = "lock"


class TemporaryDirectories:
    def __init__(self, store_path: Path) -> None:
        self.store_path = store_path
        self.root = store_path / "scratch"

    @contextmanager
    def create_directory(self, name: str | None = None) -> Iterator[Path]:
        """Yield a new directory, and then remove it and any parents that were created for it.

        If an outer caller in this process has already created `name`, that directory is reused.
        """
        directory = self.root / (name or uuid.uuid4().hex)
        if directory.exists():
            yield directory
            return
        created_parents = [parent for parent in directory.parents if not parent.exists()]
        try:
            directory.mkdir(parents=True)
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise UsageError(
                f"Cannot write to the store {self.store_path} ({error.strerror}); check store.path."
            ) from None
        try:
            with get_file_lock(directory / LOCK_FILE):
                yield directory
        finally:
            remove_path(directory)
            with suppress(OSError):  # A parent that is not empty is in use.
                for parent in created_parents:
                    parent.rmdir()

    def clean_stale_directories(self) -> list[str]:
        """Empty the directories of dead processes, and return their names. They are listed until they are removed."""
        stale_directories = [lock.parent for lock in self.root.glob(f"*/{LOCK_FILE}") if not is_lock_held(lock)]
        for directory in stale_directories:
            for path in directory.glob("*"):
                if path.name != LOCK_FILE:
                    remove_path(path)
        return [directory.name for directory in stale_directories]

    def remove_stale_directory(self, name: str) -> None:
        remove_path(self.root / name)
