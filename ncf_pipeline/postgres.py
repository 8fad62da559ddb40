"""PostgreSQL connections through ADBC, whose errors are reported without cell values and secrets."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ncf_pipeline.errors import PipelineError, TransientError
from ncf_pipeline.extras import translate_import_error
from ncf_pipeline.uris import expand_environment_variables, redact_secrets, redact_uri

if TYPE_CHECKING:
    from adbc_driver_manager import Error
    from adbc_driver_postgresql.dbapi import Connection

CONNECT_TIMEOUT_SECONDS = 20
INSUFFICIENT_PRIVILEGE = "42501"
LOCK_NOT_AVAILABLE = "55P03"
# The causes that a retry may fix, by SQLSTATE or its two-character class. The server's own message can quote a cell.
TRANSIENT_CAUSES_BY_SQLSTATE = {
    "08": "the connection failed",
    "40": "the transaction conflicted with another",
    "53": "the server is out of memory, disk space or connections",
    "55006": "another session is using it",
    LOCK_NOT_AVAILABLE: "another session held a lock on it for longer than lock_timeout",
    "57": "the server cancelled the query, reached statement_timeout or shut down",
    "58": "the server had an I/O error",
}
DEFAULT_CAUSE = "the server rejected the query; its log has the details"
# libpq reports no SQLSTATE for a failure to connect.
PERMANENT_CONNECTION_ERROR_PATTERN = re.compile(
    r"authentication|password|does not exist|permission denied|not permitted|pg_hba|invalid", re.IGNORECASE
)
# The parts of a driver message that do not help the user: the status code, the library's name and the query text.
DRIVER_DETAIL_PATTERN = re.compile(r"^\w+: |\[libpq\] | Query was: .*| '?(?:--|SELECT) .*?(?=': |$)'?")


@dataclass(frozen=True)
class PostgresOperation:
    """The parts of an error message that depend on what a connection is used for.

    Attributes:
        verb: The words between "Cannot" and the URI.
        privilege_fix: The fix for a missing privilege.
        causes_by_sqlstate: The causes that a retry does not fix, by SQLSTATE or its two-character class.
    """

    verb: str
    privilege_fix: str
    causes_by_sqlstate: Mapping[str, str]


@contextmanager
def connect_postgres(uri: str, operation: PostgresOperation) -> Iterator[Connection]:
    """Yield a connection without autocommit, and translate the driver's errors in the block."""
    with translate_import_error("postgres", "Connecting to PostgreSQL"):
        from adbc_driver_postgresql import dbapi

    os.environ.setdefault("PGCONNECT_TIMEOUT", str(CONNECT_TIMEOUT_SECONDS))
    with translate_postgres_errors(uri, operation), dbapi.connect(expand_environment_variables(uri)) as connection:
        yield connection


@contextmanager
def translate_postgres_errors(uri: str, operation: PostgresOperation) -> Iterator[None]:
    from adbc_driver_manager import Error

    try:
        yield
    except Error as error:
        error_class, cause = _classify_error(error, uri, operation)
        raise error_class(f"Cannot {operation.verb} {redact_uri(uri)}: {cause}.") from None


def _classify_error(error: Error, uri: str, operation: PostgresOperation) -> tuple[type[PipelineError], str]:
    """Return the class to raise for the driver's `error`, and its cause without cell values and secrets."""
    sqlstate = error.sqlstate
    if not sqlstate:
        cause = DRIVER_DETAIL_PATTERN.sub("", redact_secrets(str(error), uri)).rstrip(".?")
        return PipelineError if PERMANENT_CONNECTION_ERROR_PATTERN.search(cause) else TransientError, cause
    if transient_cause := _find_cause(TRANSIENT_CAUSES_BY_SQLSTATE, sqlstate):
        return TransientError, f"{transient_cause} (SQLSTATE {sqlstate})"
    cause = _find_cause(operation.causes_by_sqlstate, sqlstate) or DEFAULT_CAUSE
    if sqlstate == INSUFFICIENT_PRIVILEGE:
        # This message names only the object, and distinguishes a missing grant from a row-level security policy.
        details: dict[str | bytes, bytes] = dict(error.details)
        server_message = details[b"PG_DIAG_MESSAGE_PRIMARY"].decode(errors="replace")
        cause = f"{server_message}; {operation.privilege_fix}"
    return PipelineError, f"{cause} (SQLSTATE {sqlstate})"


def _find_cause(causes_by_sqlstate: Mapping[str, str], sqlstate: str) -> str | None:
    return causes_by_sqlstate.get(sqlstate) or causes_by_sqlstate.get(sqlstate[:2])
