"""The target that writes Parquet files under an S3 prefix."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyarrow.fs import FileSelector, FileSystem

from ncf_pipeline.config.export_targets import get_target_location
from ncf_pipeline.config.schema import ExportConfig
from ncf_pipeline.errors import PipelineError
from ncf_pipeline.export.targets.base import ExportTarget
from ncf_pipeline.export.targets.parquet import ParquetTarget
from ncf_pipeline.ingestion.read_errors import PERMANENT_S3_ERROR_PATTERN
from ncf_pipeline.ingestion.readers.s3 import S3Uri, open_s3_filesystem
from ncf_pipeline.uris import expand_environment_variables, redact_secrets


class S3Storage:
    """The `FileStorage` of `prefix`, which starts with the bucket. S3 writes each object atomically."""

    def __init__(self, filesystem: FileSystem, prefix: str) -> None:
        self._filesystem = filesystem
        self._prefix = prefix

    def list_file_sizes(self) -> dict[str, int]:
        entries = self._filesystem.get_file_info(FileSelector(self._prefix, allow_not_found=True))
        return {entry.base_name: entry.size for entry in entries if entry.is_file}

    def read_file(self, name: str) -> bytes:
        with self._filesystem.open_input_stream(self._get_path(name)) as stream:
            return stream.read()

    def create_file(self, name: str) -> pa.NativeFile:
        return self._filesystem.open_output_stream(self._get_path(name))

    def replace_file(self, name: str, content: bytes) -> None:
        with self.create_file(name) as stream:
            stream.write(content)

    def delete_file(self, name: str) -> None:
        self._filesystem.delete_file(self._get_path(name))

    def _get_path(self, name: str) -> str:
        return f"{self._prefix}/{name}"


@contextmanager
def open_s3(export: ExportConfig, store_id: str) -> Iterator[ExportTarget]:
    location = get_target_location(export)
    uri = S3Uri.from_text(expand_environment_variables(export.uri))
    try:
        yield ParquetTarget(S3Storage(open_s3_filesystem(uri), uri.path), location, store_id)
    except (OSError, pa.ArrowInvalid) as error:
        cause = redact_secrets(str(error), export.uri).rstrip(". ")
        message = f"Cannot write to {location}: {cause}."
        if PERMANENT_S3_ERROR_PATTERN.search(cause):
            message += " Check the bucket, the credentials and their permissions."
        raise PipelineError(message) from None
