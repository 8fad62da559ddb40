"""The unknown outcome values of a version, for the user's terminal only. Erasure cannot reach any other copy."""

import duckdb

from ncf_pipeline.database import OFFLINE_SETTINGS, escape_glob, execute_sql_file
from ncf_pipeline.ingestion.row_reasons import RowReason
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.schema import REJECTED_ROWS

MAX_LISTED_VALUE_COUNT = 20
MAX_VALUE_LENGTH = 40


def describe_unknown_outcomes(store: ModelStore, version_name: str) -> str | None:
    """Return a summary line with the most frequent unknown values, if any. Customer ids are omitted."""
    version = store.open_version(version_name)
    if RowReason.UNKNOWN_OUTCOME not in version.manifest.inputs.row_counts:
        return None
    with duckdb.connect(store.warehouse_path, read_only=True, config=OFFLINE_SETTINGS) as connection:
        rows = execute_sql_file(
            connection,
            "report/count_unknown_outcomes",
            path=escape_glob(version.get_verified_path(REJECTED_ROWS.file_name)),
            reason=RowReason.UNKNOWN_OUTCOME.value,
            limit=MAX_LISTED_VALUE_COUNT,
        ).fetchall()
    values = ", ".join(f"{value[:MAX_VALUE_LENGTH]!r} ({row_count:,})" for value, row_count in rows)
    return f"  outcomes unknown values: {values}" if values else None
