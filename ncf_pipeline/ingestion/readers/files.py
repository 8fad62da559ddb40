"""Select the data files of a listing, and open them."""

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import IO, Any

from fsspec.utils import glob_translate
from pyarrow import CompressedInputStream
from pyarrow.fs import FileSelector, FileSystem, FileType, LocalFileSystem

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.ingestion.readers.base import ReadContext
from ncf_pipeline.ingestion.readers.listing import (
    DELTA_LOG_DIRECTORY,
    HUDI_DIRECTORY,
    ICEBERG_METADATA_SUFFIX,
    IGNORED_FILE_PATTERN,
    SourceListing,
)
from ncf_pipeline.uris import redact_uri

DECOMPRESSORS_BY_EXTENSION: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stream: CompressedInputStream(stream, "zstd"),
}
ARCHIVE_EXTENSION = ".zip"
ICEBERG_DATA_DIRECTORY = "data"
# The `key=value` directories at the end of a path.
PARTITION_PATH_PATTERN = re.compile(r"(/[^/=]+=[^/]*)+$")
# Each read from S3 is a request.
READ_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class SourceFile:
    """One file of a source.

    Attributes:
        filesystem: The local or S3 file system that holds it.
        path: Its path in `filesystem`.
        name: Its path relative to the source's directory, for messages and `rejected_rows`.
    """

    filesystem: FileSystem
    path: str
    name: str

    @property
    def is_remote(self) -> bool:
        return not isinstance(self.filesystem, LocalFileSystem)

    @property
    def format_extension(self) -> str:
        """The lowercase extension before any compression extension: ".csv" for `events.CSV.gz`."""
        stem, extension = os.path.splitext(self.path.lower())
        if extension in DECOMPRESSORS_BY_EXTENSION:
            _, extension = os.path.splitext(stem)
        return extension

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield a stream of the decompressed content."""
        _, extension = os.path.splitext(self.path.lower())
        decompress = DECOMPRESSORS_BY_EXTENSION.get(extension, nullcontext)
        with (
            io.BufferedReader(self.filesystem.open_input_file(self.path), READ_BUFFER_BYTES) as stream,
            decompress(stream) as decompressed_stream,
        ):
            yield decompressed_stream


def select_data_files(context: ReadContext, listing: SourceListing) -> list[SourceFile]:
    """Return the data files of `listing`, sorted by name. A zip archive is replaced by copies of its members.

    Raises:
        PipelineError: There is no data file, or the files belong to a Delta, Hudi or Iceberg table.
    """
    source_name = redact_uri(context.source.uri)
    names = listing.names
    if listing.glob_pattern:
        _check_no_table_metadata(names, source_name)
        _check_not_inside_table(listing, source_name)
        names = _select_data_file_names(names, listing.glob_pattern)
    if not names:
        raise PipelineError(f"There is no file at {source_name}; check {context.table_spec.config_key}.uri.")
    # A file that is reachable through several symbolic links is read once.
    files_by_real_path: dict[str, SourceFile] = {}
    for name in names:
        file = SourceFile(listing.filesystem, listing.get_path(name), name)
        files_by_real_path.setdefault(file.path if file.is_remote else os.path.realpath(file.path), file)
    data_files = []
    for file in files_by_real_path.values():
        data_files += _extract_archive(context, file) if file.format_extension == ARCHIVE_EXTENSION else [file]
    return data_files


def _check_no_table_metadata(names: list[str], source_name: str) -> None:
    """Raise an error if `names` include a table's metadata, since its directory also holds obsolete data files."""
    for name in names:
        segments = name.split("/")
        if HUDI_DIRECTORY in segments:
            raise PipelineError(f"{source_name} holds a Hudi table, which is not supported; export it as Parquet.")
        if DELTA_LOG_DIRECTORY in segments or name.endswith(ICEBERG_METADATA_SUFFIX):
            raise PipelineError(
                f"{source_name} holds a Delta or Iceberg table ({name}), whose files include obsolete ones; "
                "name the table's own directory, without a glob."
            )


def _check_not_inside_table(listing: SourceListing, source_name: str) -> None:
    """Raise an error if `listing` is a partition of a Delta table, or the data directory of an Iceberg table."""
    root = PARTITION_PATH_PATTERN.sub("", listing.directory)
    parent, name = os.path.split(root)
    is_inside_table = False
    # A user may be permitted to list only the source's own directory.
    with suppress(OSError):
        if root != listing.directory:
            log_directory = listing.filesystem.get_file_info(os.path.join(root, DELTA_LOG_DIRECTORY))
            is_inside_table = log_directory.type == FileType.Directory
        if parent and name == ICEBERG_DATA_DIRECTORY:
            selector = FileSelector(os.path.join(parent, "metadata"), allow_not_found=True)
            entries = listing.filesystem.get_file_info(selector)
            is_inside_table |= any(entry.path.endswith(ICEBERG_METADATA_SUFFIX) for entry in entries)
    if is_inside_table:
        raise PipelineError(
            f"{source_name} is inside a Delta or Iceberg table, whose files include obsolete ones; name the table's "
            "own directory, and select its rows with a filter."
        )


def _select_data_file_names(names: list[str], glob_pattern: str) -> list[str]:
    """Return the `names` that match `glob_pattern`, or are in a directory that does, without the ignored ones."""
    prefix_pattern = glob_translate(glob_pattern).removesuffix(r"\Z")
    name_pattern = re.compile(rf"{prefix_pattern}(/|\Z)")
    return [name for name in names if name_pattern.match(name) and not IGNORED_FILE_PATTERN.search(name)]


def _extract_archive(context: ReadContext, file: SourceFile) -> list[SourceFile]:
    member_files = []
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        _check_no_table_metadata(archive.namelist(), file.name)
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            member_name = os.path.normpath(member.filename)
            if member.is_dir() or IGNORED_FILE_PATTERN.search(member_name):
                continue
            name = f"{file.name}/{member_name}"
            if name.lower().endswith(ARCHIVE_EXTENSION):
                raise PipelineError(f"{name} is an archive inside an archive; extract it.")
            try:
                member_stream = archive.open(member)
            except RuntimeError:
                raise PipelineError(f"{name} is encrypted, or its compression is not supported; extract it.") from None
            path = os.path.join(tempfile.mkdtemp(dir=context.temporary_directory), os.path.basename(member_name))
            with member_stream, open(path, "wb") as copy:
                shutil.copyfileobj(member_stream, copy)
            member_files.append(SourceFile(LocalFileSystem(), path, name))
    if not member_files:
        raise PipelineError(f"{file.name} contains no data file; export it again.")
    return member_files
