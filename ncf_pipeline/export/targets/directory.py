"""The target that writes Parquet files to a directory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from ncf_pipeline.config.export_targets import get_target_location
from ncf_pipeline.config.schema import ExportConfig
from ncf_pipeline.errors import PipelineError
from ncf_pipeline.export.targets.base import ExportTarget
from ncf_pipeline.export.targets.parquet import ParquetTarget
from ncf_pipeline.store.filesystem import fsync_path, write_atomically


class DirectoryStorage:
    """The `FileStorage` of an existing `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def list_file_sizes(self) -> dict[str, int]:
        return {path.name: path.stat().st_size for path in self._directory.iterdir() if path.is_file()}

    def read_file(self, name: str) -> bytes:
        return (self._directory / name).read_bytes()

    @contextmanager
    def create_file(self, name: str) -> Iterator[pa.NativeFile]:
        path = self._directory / name
        with pa.OSFile(str(path), "wb") as stream:
            yield stream
        fsync_path(path)
        fsync_path(self._directory)

    def replace_file(self, name: str, content: bytes) -> None:
        with write_atomically(self._directory / name) as temporary_path:
            temporary_path.write_bytes(content)

    def delete_file(self, name: str) -> None:
        (self._directory / name).unlink()
        fsync_path(self._directory)


@contextmanager
def open_directory(export: ExportConfig, store_id: str) -> Iterator[ExportTarget]:
    location = get_target_location(export)
    directory = Path(location)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield ParquetTarget(DirectoryStorage(directory), location, store_id)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise PipelineError(f"Cannot access {error.filename or location}: {cause}.") from None
