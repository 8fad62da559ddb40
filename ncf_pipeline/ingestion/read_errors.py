"""Translate the libraries' read errors into messages with their real cause, and without cell values and secrets."""

import errno
import lzma
import os
import re
import zipfile
import zlib

import duckdb
import pyarrow as pa

from ncf_pipeline.errors import PipelineError, TransientError, translate_disk_full_error
from ncf_pipeline.ingestion.readers.base import MAX_ROW_BYTES, ReadContext
from ncf_pipeline.uris import redact_secrets, redact_uri

READ_ERRORS = (duckdb.Error, OSError, EOFError, pa.ArrowException, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
# Errors whose message quotes the value that failed.
VALUE_ERRORS = (duckdb.ConversionException, duckdb.OutOfRangeException)
# Errors of a query or of a library, which say nothing about the file's integrity.
INTERNAL_ERRORS = (
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.InternalException,
    duckdb.InvalidTypeException,
    duckdb.NotImplementedException,
    duckdb.OutOfMemoryException,
    duckdb.ParserException,
    duckdb.TypeMismatchException,
    pa.ArrowMemoryError,
    pa.ArrowNotImplementedError,
    pa.ArrowTypeError,
)
TRANSIENT_ERROR_NUMBERS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE, errno.ENOTCONN, errno.EHOSTDOWN)

# DuckDB and deltalake wrap the errors of the storage layer in their own classes, so those are matched by message.
TRANSIENT_SYSTEM_ERROR_PATTERN = re.compile(
    "|".join(re.escape(os.strerror(error_number)) for error_number in TRANSIENT_ERROR_NUMBERS)
)
S3_ERROR_PATTERN = re.compile(r"AWS Error|S3 error|Error performing \w+ http")
# Any 4xx status but a request timeout and throttling.
PERMANENT_S3_ERROR_PATTERN = re.compile(
    r"AWS Error (ACCESS_DENIED|SIGNATURE|INVALID_|NO_SUCH_BUCKET)|status(?: code:?)? (301|4(?!08|29)\d\d)"
)
MISSING_FILE_PATTERN = re.compile(
    r"No such file|Path does not exist|No files found|NO_SUCH_KEY|Object at location .* not found|FileNotFoundError"
)
OVERSIZED_ROW_PATTERN = re.compile(r"Maximum line size|maximum_object_size")
LOCKED_FILE_PATTERN = re.compile(r"Conflicting lock|Could not set lock")
# After these markers, DuckDB quotes the row that failed, which contains ids.
QUOTED_ROW_PATTERN = re.compile(r"\n|Original Line|Input: ")
ERROR_TYPE_PREFIX_PATTERN = re.compile(r"^(?!AWS)[\w ]+ Error: ")
# DuckDB reports an error of a Python file system with its traceback, before the line that has the cause.
TRACEBACK_PATTERN = re.compile(r"Traceback \(most recent call last\):\n(?: .*\n|\n)*")
# deltalake prints the chain of causes on separate lines, in colour.
CAUSE_SEPARATOR_PATTERN = re.compile(r"(?:\s*(?:\x1b\[\d+m|↳|\n)\s*)+")
# A table's errors can quote a value, or the path of a partition, whose key may be the customer id.
QUOTED_TEXT_PATTERN = re.compile(r"'[^']*'|\"[^\"]*\"")
PARTITION_VALUE_PATTERN = re.compile(r"=[^/\s]+(?=/)")


def translate_read_error(error: BaseException, context: ReadContext) -> BaseException:
    """Return the error to report for one of `READ_ERRORS`.

    A full disk is returned unchanged, since the caller knows which location to name.
    """
    source_name = redact_uri(context.source.uri)
    if isinstance(error, VALUE_ERRORS):
        return PipelineError(
            f"A value of {source_name} cannot be converted ({type(error).__name__}); check its column types."
        )
    # zipfile reports any failure to read an archive's directory as BadZipFile.
    if isinstance(error, zipfile.BadZipFile) and isinstance(error.__context__, OSError):
        error = error.__context__
    reason = _sanitize_error_message(str(error), context)
    if storage_error := _translate_storage_error(error, reason, context):
        return storage_error
    if OVERSIZED_ROW_PATTERN.search(str(error)):
        return PipelineError(f"{source_name} has a row of over {MAX_ROW_BYTES // 10**6} MB, or an unclosed quote.")
    if isinstance(error, INTERNAL_ERRORS) or (isinstance(error, OSError) and error.errno):
        return PipelineError(f"Reading {source_name} failed with {type(error).__name__}: {reason}.")
    return PipelineError(f"{source_name} is truncated or corrupt ({reason}); export it again.")


def translate_table_error(error: Exception, context: ReadContext, table_format: str) -> BaseException:
    """Return the error to report for any `error` of the library that reads `table_format`, such as "Delta"."""
    reason = _sanitize_error_message(CAUSE_SEPARATOR_PATTERN.sub(" ", str(error)), context)
    reason = PARTITION_VALUE_PATTERN.sub("=***", reason)
    if storage_error := _translate_storage_error(error, reason, context):
        return storage_error
    reason = QUOTED_TEXT_PATTERN.sub("'***'", reason)
    return PipelineError(
        f"Cannot read the {table_format} table {redact_uri(context.source.uri)} ({reason}); "
        "rewrite it without any unsupported feature, or export it as Parquet."
    )


def _translate_storage_error(error: BaseException, reason: str, context: ReadContext) -> BaseException | None:
    """Return the error to report if the file system or S3 caused `error`, or else None."""
    if translate_disk_full_error(error, context.temporary_directory):
        return error
    source_name = redact_uri(context.source.uri)
    failure = f"Reading {source_name} failed, so none of its rows were used: {reason}."
    # A listed file disappears when its writer replaces or compacts it.
    if isinstance(error, FileNotFoundError) or MISSING_FILE_PATTERN.search(reason):
        return TransientError(failure)
    if PERMANENT_S3_ERROR_PATTERN.search(reason):
        return PipelineError(f"{failure} Check the bucket, the credentials and their permissions.")
    if S3_ERROR_PATTERN.search(reason) or TRANSIENT_SYSTEM_ERROR_PATTERN.search(reason):
        return TransientError(failure)
    if LOCKED_FILE_PATTERN.search(reason):
        return TransientError(f"Another process has {source_name} open for writing; run again when it has finished.")
    if isinstance(error, PermissionError) or os.strerror(errno.EACCES) in reason:
        return PipelineError(f"This user has no permission to read {source_name} ({reason}); change its permissions.")
    return None


def _sanitize_error_message(message: str, context: ReadContext) -> str:
    summary, *_ = QUOTED_ROW_PATTERN.split(TRACEBACK_PATTERN.sub("", message))
    summary = redact_secrets(summary, context.source.uri).rstrip(". ")
    summary = ERROR_TYPE_PREFIX_PATTERN.sub("", summary)
    temporary_path_pattern = re.escape(str(context.temporary_directory)) + r"\S*"
    return re.sub(temporary_path_pattern, "", summary)
