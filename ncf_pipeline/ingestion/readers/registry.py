"""The registered readers, and the selection of a reader by URI scheme or file format."""

import re
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.ingestion.readers.base import ReadContext, SourceFragment
from ncf_pipeline.ingestion.readers.delta import is_delta_table, scan_delta
from ncf_pipeline.ingestion.readers.duckdb_file import scan_duckdb
from ncf_pipeline.ingestion.readers.excel import scan_excel
from ncf_pipeline.ingestion.readers.files import SourceFile, select_data_files
from ncf_pipeline.ingestion.readers.iceberg import is_iceberg_table, scan_iceberg
from ncf_pipeline.ingestion.readers.json import scan_json
from ncf_pipeline.ingestion.readers.listing import SourceListing, list_source
from ncf_pipeline.ingestion.readers.parquet import scan_parquet
from ncf_pipeline.ingestion.readers.postgres import scan_postgres
from ncf_pipeline.ingestion.readers.text import scan_csv
from ncf_pipeline.uris import expand_environment_variables

# Reads the source at `context.source.uri`.
type UriReader = Callable[[ReadContext], Iterator[SourceFragment]]
# Reads all of a source's files that have the reader's format.
type FileReader = Callable[[ReadContext, list[SourceFile]], Iterator[SourceFragment]]

SIGNATURE_BYTES = 12


@dataclass(frozen=True)
class FileFormat:
    """A file format and its reader.

    Attributes:
        reader: The function that reads it.
        extensions: Its lowercase file extensions, with the dot.
        signature: A regular expression for the start of a file, within `SIGNATURE_BYTES`. It identifies a file
            whose extension is unknown; bulk exports often write files without one.
    """

    reader: FileReader
    extensions: tuple[str, ...]
    signature: bytes | None = None


DEFAULT_FILE_FORMAT = FileFormat(scan_csv, (".csv", ".tsv", ".txt", ".dat"))
FILE_FORMATS = (
    FileFormat(scan_parquet, (".parquet", ".pq"), signature=rb"PAR1"),
    FileFormat(scan_duckdb, (".duckdb", ".ddb", ".db"), signature=rb".{8}DUCK"),
    FileFormat(scan_json, (".json", ".jsonl", ".ndjson"), signature=rb"[{\[]"),
    FileFormat(scan_excel, (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")),
    DEFAULT_FILE_FORMAT,
)


@dataclass(frozen=True)
class TableFormat:
    """A format whose metadata determines which of a directory's files and rows are current.

    Attributes:
        matches: Returns whether a listing is such a table.
        reader: The function that reads it.
    """

    matches: Callable[[SourceListing], bool]
    reader: Callable[[ReadContext, SourceListing], Iterator[SourceFragment]]


# A Delta table may also have Iceberg metadata, which is generated later than its own.
TABLE_FORMATS = (TableFormat(is_delta_table, scan_delta), TableFormat(is_iceberg_table, scan_iceberg))


def detect_file_format(file: SourceFile) -> FileFormat:
    """Return the format of `file` by its extension, or else by its signature, or else the default format."""
    for file_format in FILE_FORMATS:
        if file.format_extension in file_format.extensions:
            return file_format
    with file.open() as stream:
        first_bytes = stream.read(SIGNATURE_BYTES)
    for file_format in FILE_FORMATS:
        if file_format.signature and re.match(file_format.signature, first_bytes, re.DOTALL):
            return file_format
    return DEFAULT_FILE_FORMAT


def scan_files(context: ReadContext) -> Iterator[SourceFragment]:
    """Read a table, or else a file, glob or directory, whose files may have different formats."""
    listing = list_source(context)
    for table_format in TABLE_FORMATS:
        if table_format.matches(listing):
            yield from table_format.reader(context, listing)
            return
    files_by_format = defaultdict(list)
    for file in select_data_files(context, listing):
        files_by_format[detect_file_format(file)].append(file)
    for file_format, files in files_by_format.items():
        yield from file_format.reader(context, files)


READERS_BY_SCHEME: dict[str, UriReader] = {
    "file": scan_files,
    "s3": scan_files,
    "postgresql": scan_postgres,
    "postgres": scan_postgres,
}


def scan_source(context: ReadContext) -> Generator[SourceFragment]:
    """Yield the fragments of `context.source`. Closing the generator releases the reader's resources."""
    uri = expand_environment_variables(context.source.uri)
    scheme, separator, _ = uri.partition("://")
    if not separator:
        scheme = "file"
    if scheme not in READERS_BY_SCHEME:
        raise PipelineError(
            f"{context.table_spec.config_key}.uri must be a path, or a URI with one of the schemes "
            f"{', '.join(READERS_BY_SCHEME)}; got {scheme}://."
        )
    yield from READERS_BY_SCHEME[scheme](context)
