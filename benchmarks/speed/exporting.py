"""Time `ncf export` to PostgreSQL against COPY and the same indexes: python -m benchmarks.speed.exporting

It starts a temporary server as the tests do, so it needs the test extra. Memory is read from /proc, on Linux.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from benchmarks.markdown import print_table_header, print_table_row
from benchmarks.project import write_config
from benchmarks.synthetic_data import format_customer_id, format_offer_id
from ncf_pipeline.export.targets.postgres.layout import INDEXES_BY_TABLE, POSTGRES_TYPES
from ncf_pipeline.store.manifest_writer import write_manifest
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.parquet import BATCH_ROW_COUNT, ColumnBatch, write_table
from ncf_pipeline.store.registry import TrainingMode, VersionRecord, VersionStatus, get_utc_timestamp
from ncf_pipeline.store.revisions import RevisionCause
from ncf_pipeline.store.schema import OFFER_SCORES
from tests.helpers.environment import find_free_port
from tests.helpers.postgres import build_postgres_uri, execute_statements, start_postgres

VERSION = "2025-03-31.1"
TOP_K = 20
OFFER_COUNT = 2000
KIB_PER_MIB = 1024
# A child's ru_maxrss starts at its parent's, so the child reports its own peak.
EXPORT_PROGRAM = """
from ncf_pipeline.cli.main import main
exit_code = main(["export"])
print(open("/proc/self/status").read())
raise SystemExit(exit_code)
"""
PEAK_MEMORY_PATTERN = re.compile(r"VmHWM:\s*(?P<kib>\d+)")


@dataclass(frozen=True)
class ExportUsage:
    seconds: float
    peak_memory_mib: float


def generate_score_batches(row_count: int) -> Iterator[ColumnBatch]:
    """Yield the rows of `offer_scores`, ordered by customer and rank as the pipeline writes them."""
    generator = np.random.default_rng(0)
    customer_ids = pa.array(map(format_customer_id, range(row_count // TOP_K + 1)))
    offer_ids = pa.array(map(format_offer_id, range(OFFER_COUNT)))
    offer_names = pa.array(f"Offer number {index}" for index in range(OFFER_COUNT))
    for start_index in range(0, row_count, BATCH_ROW_COUNT):
        row_indices = np.arange(start_index, min(start_index + BATCH_ROW_COUNT, row_count))
        offer_indices = generator.integers(0, OFFER_COUNT, len(row_indices))
        yield {
            "customer_id": customer_ids.take(row_indices // TOP_K),
            "offer_id": offer_ids.take(offer_indices),
            "rank": row_indices % TOP_K + 1,
            "score": generator.random(len(row_indices)),
            "source": pa.repeat("model", len(row_indices)),
            "offer_name": offer_names.take(offer_indices),
        }


def create_project(directory: Path, uri: str, row_count: int) -> None:
    """Write a config with one export, and a store whose champion has only `offer_scores`."""
    exports = {"benchmark": {"uri": uri, "tables": [OFFER_SCORES.name]}}
    write_config(directory / "ncf.toml", {"source": {"uri": "history.parquet"}, "exports": exports})
    version_directory = directory / "version"
    version_directory.mkdir()
    write_table(version_directory, OFFER_SCORES, VERSION, generate_score_batches(row_count))
    write_manifest(version_directory, {})
    record = VersionRecord(
        version=VERSION,
        cutoff=get_utc_timestamp(),
        status=VersionStatus.CHALLENGER,
        reason="generated",
        mode=TrainingMode.FULL,
        parent_version=None,
        architecture="dot",
        interaction_count=0,
        created_at=get_utc_timestamp(),
        primary_metric_summary="",
        fingerprint="",
        interactions_hash="",
    )
    store = ModelStore(directory / "ncf_store")
    with store.acquire_write_lock():
        registry = store.load_registry()
        registry.add_version(record)
        store.add_version(version_directory, VERSION)
        store.commit_revision(registry, RevisionCause.PUBLISHED)


def time_export(directory: Path, uri: str) -> ExportUsage:
    """Time a whole `ncf export` process, which also verifies the file's checksum and analyzes the table."""
    execute_statements(uri, "DROP SCHEMA IF EXISTS ncf CASCADE", "CHECKPOINT")
    environment = os.environ | {"NCF_CONFIG": str(directory / "ncf.toml")}
    command = [sys.executable, "-c", EXPORT_PROGRAM]
    start_time = time.perf_counter()
    process = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    seconds = time.perf_counter() - start_time
    peak_memory_kib = int(PEAK_MEMORY_PATTERN.search(process.stdout)["kib"])
    return ExportUsage(seconds, peak_memory_kib / KIB_PER_MIB)


def time_copy(directory: Path, uri: str) -> float:
    """Time the server's fastest logged load of the exported rows: COPY FREEZE from a local file in binary format."""
    path = directory / "rows.binary"
    execute_statements(uri, f"COPY (SELECT * FROM ncf.{OFFER_SCORES.name}) TO '{path}' (FORMAT binary)")
    execute_statements(uri, "DROP SCHEMA ncf CASCADE", "CHECKPOINT")
    os.sync()  # Otherwise the file would be written to disk during the timing.
    definitions = ", ".join(f"{column.name} {POSTGRES_TYPES[column.data_type]}" for column in OFFER_SCORES.columns)
    statements = [
        f"CREATE TABLE baseline ({definitions})",
        f"COPY baseline FROM '{path}' (FORMAT binary, FREEZE)",
        *(f"CREATE INDEX ON baseline ({', '.join(columns)})" for columns in INDEXES_BY_TABLE[OFFER_SCORES.name]),
    ]
    start_time = time.perf_counter()
    execute_statements(uri, "BEGIN", *statements, "COMMIT")
    seconds = time.perf_counter() - start_time
    execute_statements(uri, "DROP TABLE baseline")
    return seconds


def compare_with_copy(uri: str, row_count: int, repeat_count: int) -> None:
    """Print the median times of alternating runs, and the export's highest peak memory."""
    usages = []
    copy_durations = []
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        directory.chmod(0o777)  # The server may run as another user.
        create_project(directory, uri, row_count)
        for _ in range(repeat_count):
            usages.append(time_export(directory, uri))
            copy_durations.append(time_copy(directory, uri))
    export_seconds = median(usage.seconds for usage in usages)
    copy_seconds = median(copy_durations)
    peak_memory_mib = max(usage.peak_memory_mib for usage in usages)
    print_table_row(
        f"{row_count:,}",
        f"{export_seconds:.1f} s",
        f"{copy_seconds:.1f} s",
        f"{export_seconds / copy_seconds:.2f}",
        f"{peak_memory_mib:.0f} MiB",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000], help="the sizes to time")
    parser.add_argument("--repeats", type=int, default=1, help="the number of timings whose median is reported")
    arguments = parser.parse_args()
    port = find_free_port()
    uri = f"{build_postgres_uri(port)}?options=-c%20client_min_messages%3Derror"
    print_table_header("rows", "`ncf export`", "`COPY` and indexes", "ratio", "peak memory")
    with start_postgres(port):
        for row_count in arguments.rows:
            compare_with_copy(uri, row_count, arguments.repeats)


if __name__ == "__main__":
    main()
