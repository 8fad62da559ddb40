"""One history as Parquet in every timestamp unit, and as a Delta and an Iceberg table."""

import base64
import json
import shutil
import struct
import sys
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from pyroaring import BitMap64

from ncf_pipeline.errors import PipelineError, TransientError, UsageError
from tests.helpers.data import build_events, generate_interactions, parse_utc
from tests.helpers.ingestion import assert_same_scores, ingest_source
from tests.helpers.tables import create_iceberg_table, write_delta_table, write_iceberg_table

TABLE_WRITERS = {"delta": write_delta_table, "iceberg": write_iceberg_table}
EVENTS = build_events(("a", "x", "2025-06-01T10:00"), ("b", "x", "2025-06-02T10:00"), ("c", "y", "2025-06-03T10:00"))
DELETION_VECTOR_MAGIC_NUMBER = 1681511377

for_each_table_format = pytest.mark.parametrize("table_format", TABLE_WRITERS)


@pytest.fixture(scope="module")
def history():
    return generate_interactions().with_columns(pl.col("occurred_at").dt.truncate("1s"))


@pytest.fixture(scope="module")
def expected_interactions(create_project, history):
    return ingest_source(create_project().write_history(history)).tables["interactions"]


@pytest.mark.parametrize("timezone", [None, "UTC"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_parquet_in_any_timestamp_unit_has_same_interactions(project, history, expected_interactions, unit, timezone):
    table = history.to_arrow()
    timestamps = table["occurred_at"].cast(pa.timestamp(unit, timezone))
    table = table.drop_columns("occurred_at").append_column("occurred_at", timestamps)
    pq.write_table(table, project.directory / "history.parquet")
    assert ingest_source(project).tables["interactions"].equals(expected_interactions)


@pytest.mark.parametrize("data_type", ["TIMESTAMP_NS", "TIMESTAMPTZ_NS"])
def test_nanosecond_timestamp_before_cutoff_is_not_rounded_to_it(project, data_type):
    with duckdb.connect(project.directory / "history.duckdb") as connection:
        connection.execute("SET TimeZone = 'UTC'")
        connection.execute(f"CREATE TABLE events (customer_id TEXT, offer_id TEXT, occurred_at {data_type})")
        connection.execute("INSERT INTO events VALUES ('a', 'x', '2025-12-31 23:59:59.999999999')")
    assert ingest_source(project, uri="history.duckdb", table="main.events").customer_ids == ["a"]


@for_each_table_format
def test_run_on_table_after_delete_and_compaction_matches_parquet(shared_project, project, table_format):
    TABLE_WRITERS[table_format](generate_interactions(), project.directory / "my table")
    assert_same_scores(shared_project, project, uri="my table")


@for_each_table_format
@pytest.mark.parametrize("data_type", [pl.Date, pl.Datetime("us")], ids=["date", "naive"])
def test_table_with_struct_and_cutoff_keeps_earlier_and_undated_rows(project, table_format, data_type):
    events = pl.DataFrame(
        {
            "customer_id": ["a", "b", "c"],
            "item": [{"id": "x"}] * 3,
            "Event Time": pl.Series([parse_utc("2025-12-31"), None, parse_utc("2026-06-01")]).cast(data_type),
        }
    )
    TABLE_WRITERS[table_format](events, project.directory / "table")
    staged_rows = ingest_source(project, uri="table").tables["history"]
    assert sorted(staged_rows.select("customer_id", "offer_id").rows()) == [("a", "x"), ("b", "x")]


@for_each_table_format
def test_table_with_file_after_cutoff_does_not_open_it(project, table_format):
    location = project.directory / "table"
    late_events = build_events(("d", "x", "2026-06-01T10:00")).to_arrow()
    if table_format == "delta":
        write_deltalake(location, late_events)
    else:
        table = create_iceberg_table(EVENTS, location)
        table.append(late_events)
    (late_path,) = location.rglob("*.parquet")
    if table_format == "delta":
        write_deltalake(location, EVENTS.to_arrow(), mode="append")
    else:
        table.append(EVENTS.to_arrow())
    late_path.unlink()
    assert ingest_source(project, uri="table").customer_ids == ["a", "b", "c"]


@for_each_table_format
def test_table_without_its_data_files_raises_error(project, table_format):
    TABLE_WRITERS[table_format](EVENTS, project.directory / "table")
    for path in project.directory.rglob("*.parquet"):
        path.unlink()
    with pytest.raises(PipelineError, match=r"none of its rows.*\.parquet"):
        ingest_source(project, uri="table")


@pytest.mark.parametrize(
    ("extra", "module_name", "file_name"),
    [("delta", "deltalake", "_delta_log/0.json"), ("iceberg", "pyiceberg.table", "metadata/v1.metadata.json")],
)
def test_table_without_extra_raises_error_naming_it(project, monkeypatch, extra, module_name, file_name):
    path = project.directory / "table" / file_name
    path.parent.mkdir(parents=True)
    path.touch()
    monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(UsageError, match=rf"\[{extra}\]"):
        ingest_source(project, uri="table")


def test_delta_table_with_column_mapping_and_partitions_is_read(project):
    configuration = {"delta.columnMapping.mode": "name"}
    write_deltalake(
        project.directory / "table", EVENTS.to_arrow(), configuration=configuration, partition_by="offer_id"
    )
    staged_rows = ingest_source(project, uri="table").tables["history"]
    assert sorted(staged_rows.select("customer_id", "offer_id").rows()) == [("a", "x"), ("b", "x"), ("c", "y")]


def test_delta_table_with_deletion_vector_omits_deleted_row(project):
    log_directory = project.directory / "table/_delta_log"
    write_deltalake(log_directory.parent, EVENTS.to_arrow(), configuration={"delta.enableDeletionVectors": "true"})
    actions = map(json.loads, (log_directory / f"{0:020}.json").read_text().splitlines())
    (added_file,) = [action["add"] for action in actions if "add" in action]
    bitmap = struct.pack("<I", DELETION_VECTOR_MAGIC_NUMBER) + BitMap64([1]).serialize()
    deletion_vector = {
        "storageType": "i",
        "pathOrInlineDv": base64.z85encode(bitmap + bytes(-len(bitmap) % 4)).decode(),
        "sizeInBytes": len(bitmap),
        "cardinality": 1,
    }
    commit = [
        {"remove": {"path": added_file["path"], "dataChange": True}},
        {"add": added_file | {"deletionVector": deletion_vector}},
    ]
    (log_directory / f"{1:020}.json").write_text("\n".join(map(json.dumps, commit)))
    assert ingest_source(project, uri="table").customer_ids == ["a", "c"]


def test_iceberg_table_with_equality_deletes_raises_error(project):
    table = create_iceberg_table(EVENTS, project.directory / "table")
    table.append(EVENTS.to_arrow())
    delete_file = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES,
        file_path=f"{table.location()}/data/deletes.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=1,
        file_size_in_bytes=1,
        equality_ids=[1],
    )
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(delete_file)
    with pytest.raises(PipelineError, match="equality deletes"):
        ingest_source(project, uri="table")


def test_iceberg_table_with_two_newest_metadata_files_needs_the_path_of_one(project):
    metadata_path = Path(write_iceberg_table(EVENTS, project.directory / "table").metadata_location)
    version, _, _ = metadata_path.name.partition("-")
    shutil.copy(metadata_path, metadata_path.with_name(f"{version}-uncommitted.metadata.json"))
    with pytest.raises(UsageError, match=rf"{metadata_path.name}.*source\.uri"):
        ingest_source(project, uri="table")
    assert ingest_source(project, uri=str(metadata_path)).customer_ids == ["a", "b", "c"]


def test_iceberg_table_created_again_in_same_directory_raises_error(project):
    write_iceberg_table(EVENTS, project.directory / "table")
    create_iceberg_table(EVENTS, project.directory / "table")
    with pytest.raises(UsageError, match=r"source\.uri"):
        ingest_source(project, uri="table")


def test_partition_directory_of_delta_table_raises_error(project):
    write_deltalake(project.directory / "table", EVENTS.to_arrow(), partition_by="offer_id")
    with pytest.raises(PipelineError, match="inside a Delta or Iceberg table"):
        ingest_source(project, uri="table/offer_id=x")


def test_data_directory_of_iceberg_table_raises_error(project):
    write_iceberg_table(EVENTS, project.directory / "table")
    with pytest.raises(PipelineError, match="inside a Delta or Iceberg table"):
        ingest_source(project, uri="table/data")


def test_iceberg_version_hint_above_every_metadata_file_raises_transient_error(project):
    write_iceberg_table(EVENTS, project.directory / "table")
    (project.directory / "table/metadata/version-hint.text").write_text("99")
    with pytest.raises(TransientError, match="version 99"):
        ingest_source(project, uri="table")


def test_delta_error_omits_partition_value(project):
    events = build_events(("secret-id", "x", "2025-06-01T10:00"))
    write_deltalake(project.directory / "table", events.to_arrow(), partition_by="customer_id")
    for path in project.directory.rglob("*.parquet"):
        path.unlink()
    with pytest.raises(PipelineError) as error:
        ingest_source(project, uri="table")
    assert "secret-id" not in str(error.value)
