"""The reader of Iceberg tables. It uses no catalog, so it finds the current metadata file by its version number."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ncf_pipeline.errors import PipelineError, TransientError, UsageError
from ncf_pipeline.ingestion.read_errors import translate_table_error
from ncf_pipeline.ingestion.readers.arrow_stream import build_stream_fragment, register_stream
from ncf_pipeline.ingestion.readers.base import ReadContext, SourceFragment, require_extra
from ncf_pipeline.ingestion.readers.listing import ICEBERG_METADATA_SUFFIX, SourceListing
from ncf_pipeline.uris import redact_uri

if TYPE_CHECKING:
    from pyiceberg.table.metadata import TableMetadata

# v3.metadata.json from a file system catalog, or 00003-UUID.metadata.json from any other.
METADATA_NAME_PATTERN = re.compile(r"metadata/v?(?P<version>\d+)(-[^/]*|\.gz)?\.metadata\.json")
VERSION_HINT_NAME = "metadata/version-hint.text"
S3_LOCATION_PATTERN = re.compile(r"s3[an]?://")


def is_iceberg_table(listing: SourceListing) -> bool:
    if listing.glob_pattern is None:
        return listing.names[0].endswith(ICEBERG_METADATA_SUFFIX)
    return listing.is_directory and any(map(METADATA_NAME_PATTERN.fullmatch, listing.names))


def scan_iceberg(context: ReadContext, listing: SourceListing) -> Iterator[SourceFragment]:
    """Yield the current snapshot of the metadata file that the URI names, or else of the directory's newest one."""
    with require_extra("iceberg", "an Iceberg table"):
        from pyiceberg.expressions import AlwaysTrue, BooleanExpression, IsNull, LessThan, Or
        from pyiceberg.io.pyarrow import PyArrowFileIO
        from pyiceberg.table import DataScan

    source_name = redact_uri(context.source.uri)
    with _translate_errors(context):
        if listing.is_directory:
            metadata = _read_current_metadata(context, listing)
        else:
            metadata = _read_metadata(listing, listing.names[0])
        schema = metadata.schema().as_arrow()
    if bool(S3_LOCATION_PATTERN.match(metadata.location)) != bool(listing.s3_uri):
        raise UsageError(
            f"{source_name} is a copy of the Iceberg table at {redact_uri(metadata.location)}, and refers to the files "
            f"there; set {context.table_spec.config_key}.uri to that location."
        )
    # `StaticTable.from_metadata` would let the table's properties choose the endpoint, and a class to import.
    file_io = PyArrowFileIO()
    file_io.fs_by_scheme = lambda _scheme, _host: listing.filesystem

    def load_stream(columns: list[str], upper_bound: tuple[str, str] | None) -> None:
        row_filter: BooleanExpression = AlwaysTrue()
        if upper_bound:
            name, value = upper_bound
            row_filter = Or(LessThan(name, value), IsNull(name))  # type: ignore[call-arg, arg-type]
        with _translate_errors(context):
            scan = DataScan(metadata, file_io, row_filter, selected_fields=tuple(columns))
            register_stream(context, scan.to_arrow_batch_reader())

    yield build_stream_fragment(context, schema, load_stream, source_name)


@contextmanager
def _translate_errors(context: ReadContext) -> Iterator[None]:
    """pyiceberg's errors have no common base class."""
    try:
        yield
    except PipelineError:
        raise
    except Exception as error:
        raise translate_table_error(error, context, "Iceberg") from None


def _read_metadata(listing: SourceListing, name: str) -> TableMetadata:
    from pyiceberg.io.pyarrow import PyArrowFile
    from pyiceberg.serializers import FromInputFile

    path = listing.get_path(name)
    return FromInputFile.table_metadata(PyArrowFile(path, path, listing.filesystem))


def _read_current_metadata(context: ReadContext, listing: SourceListing) -> TableMetadata:
    """Return the metadata with the highest version.

    Raises:
        UsageError: The directory does not show that this is the current one.
        TransientError: The version hint shows that a later one exists.
    """
    names_by_version = defaultdict(list)
    for name in listing.names:
        if match := METADATA_NAME_PATTERN.fullmatch(name):
            names_by_version[int(match["version"])].append(name)
    highest_version = max(names_by_version)
    candidates = names_by_version[highest_version]
    hint = _read_version_hint(listing)
    # A number may lag behind a commit, but if it is ahead, the listing lacks the current file.
    if hint.isdigit() and int(hint) > highest_version:
        raise TransientError(
            f"{VERSION_HINT_NAME} of {redact_uri(context.source.uri)} names version {hint}, but the highest metadata "
            f"file has version {highest_version}; run again when its writer has finished."
        )
    if hint and not hint.isdigit():
        file_stem = os.path.basename(hint).removesuffix(ICEBERG_METADATA_SUFFIX)
        hinted_name = f"metadata/{file_stem}{ICEBERG_METADATA_SUFFIX}"
        candidates = [hinted_name] if hinted_name in candidates else [hinted_name, *candidates]
    if len(candidates) > 1:
        raise _build_ambiguity_error(context, candidates)
    (current_name,) = candidates
    metadata = _read_metadata(listing, current_name)
    # A failed commit repeats a version. So does a table that was created again, which may have the lower versions.
    for names in names_by_version.values():
        if len(names) == 1:
            continue
        for name in names:
            if _read_metadata(listing, name).table_uuid != metadata.table_uuid:
                raise _build_ambiguity_error(context, [current_name, name])
    return metadata


def _read_version_hint(listing: SourceListing) -> str:
    """Return the version number or the file name in the version hint, or "" if there is none."""
    if VERSION_HINT_NAME not in listing.names:
        return ""
    with listing.filesystem.open_input_stream(listing.get_path(VERSION_HINT_NAME)) as stream:
        hint: str = stream.read().decode()
    return hint.strip()


def _build_ambiguity_error(context: ReadContext, names: list[str]) -> UsageError:
    return UsageError(
        f"The current metadata file of the Iceberg table {redact_uri(context.source.uri)} is ambiguous "
        f"({' or '.join(names)}); set {context.table_spec.config_key}.uri to the one that its catalog names."
    )
