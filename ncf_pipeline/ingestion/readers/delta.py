"""The reader of Delta Lake tables. deltalake's own engine applies deletion vectors and column mapping."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa

from ncf_pipeline.database import quote_identifier, quote_literal
from ncf_pipeline.ingestion.read_errors import translate_table_error
from ncf_pipeline.ingestion.readers.arrow_stream import build_stream_fragment, register_stream
from ncf_pipeline.ingestion.readers.base import ReadContext, SourceFragment, require_extra
from ncf_pipeline.ingestion.readers.listing import DELTA_LOG_DIRECTORY, SourceListing
from ncf_pipeline.ingestion.readers.s3 import S3Uri
from ncf_pipeline.uris import redact_uri

# The library's default of 10 would delay the report of an outage by minutes.
MAX_S3_RETRY_COUNT = 3


def is_delta_table(listing: SourceListing) -> bool:
    return listing.is_directory and any(name.startswith(f"{DELTA_LOG_DIRECTORY}/") for name in listing.names)


def scan_delta(context: ReadContext, listing: SourceListing) -> Iterator[SourceFragment]:
    """Yield the version of the table that is current when it is opened."""
    with require_extra("delta", "a Delta table"):
        from deltalake import DeltaTable

    with _translate_errors(context):
        if listing.s3_uri:
            storage_options = _build_storage_options(listing.s3_uri, listing.filesystem.region)
            table = DeltaTable(f"s3://{quote(listing.directory)}", storage_options=storage_options)
        else:
            table = DeltaTable(Path(listing.directory).as_uri())
        schema = pa.schema(table.schema().to_arrow())

    def load_stream(columns: list[str], upper_bound: tuple[str, str] | None) -> None:
        predicate = None
        if upper_bound:
            name, value = upper_bound
            column = quote_identifier(name)
            predicate = f"{column} < {quote_literal(value)} OR {column} IS NULL"
        with _translate_errors(context):
            register_stream(context, pa.RecordBatchReader.from_stream(table.scan(columns, predicate)))

    yield build_stream_fragment(context, schema, load_stream, redact_uri(context.source.uri))


@contextmanager
def _translate_errors(context: ReadContext) -> Iterator[None]:
    """deltalake raises some of its errors as a plain `Exception`."""
    try:
        yield
    except Exception as error:
        raise translate_table_error(error, context, "Delta") from None


def _build_storage_options(s3_uri: S3Uri, region: str) -> dict[str, str]:
    """Return the settings of `s3_uri` under deltalake's names. It reads the others from the environment."""
    options = {"AWS_REGION": region, "max_retries": str(MAX_S3_RETRY_COUNT)}
    if s3_uri.access_key:
        options["AWS_ACCESS_KEY_ID"] = s3_uri.access_key
        options["AWS_SECRET_ACCESS_KEY"] = s3_uri.secret_key
    if endpoint_url := s3_uri.endpoint_url:
        options["AWS_ENDPOINT_URL"] = endpoint_url
        options["AWS_ALLOW_HTTP"] = "true" if endpoint_url.startswith("http:") else "false"
    return options
