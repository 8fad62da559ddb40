"""Nested JSON objects and structs, which are read by dotted paths."""

import json

import duckdb
import polars as pl
import pytest

from ncf_pipeline.errors import UsageError
from ncf_pipeline.ingestion.readers.fields import MAX_NESTED_COLUMN_COUNT
from tests.helpers.ingestion import build_csv, ingest_file, ingest_source

NESTED_EVENTS = pl.DataFrame(
    {
        "userId": ["a", "b"],
        "properties": [{"product": {"code": code}, "tags": ["new"]} for code in ("x", "y")],
        "timestamp": ["2025-06-01T10:00:00Z"] * 2,
    }
)


def write_nested_events(project, extension):
    path = project.directory / f"events.{extension}"
    if extension == "duckdb":
        with duckdb.connect(path) as connection:
            connection.from_arrow(NESTED_EVENTS.to_arrow()).create("events")
    elif extension == "parquet":
        NESTED_EVENTS.write_parquet(path)
    else:
        NESTED_EVENTS.write_ndjson(path)
    project.update_config(source={"uri": path.name})


def build_json_lines(*rows):
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize("extension", ["jsonl", "parquet", "duckdb"])
def test_dotted_path_selects_nested_value(project, extension):
    write_nested_events(project, extension)
    staged_rows = ingest_source(project, columns={"offer_id": "properties.product.code"}).tables["history"]
    assert staged_rows.select("customer_id", "offer_id").rows() == [("a", "x"), ("b", "y")]


@pytest.mark.parametrize("extension", ["jsonl", "parquet", "duckdb"])
@pytest.mark.parametrize(
    ("column", "expected_pattern"),
    [("properties", r"'properties'.*properties\.product\.code"), ("properties.tags", r"'properties\.tags'")],
)
def test_container_as_id_raises_error_naming_it(project, extension, column, expected_pattern):
    write_nested_events(project, extension)
    with pytest.raises(UsageError, match=expected_pattern):
        ingest_source(project, columns={"offer_id": column})


@pytest.mark.parametrize("container", [{}, [], ["y"]], ids=str)
def test_json_id_that_is_a_container_in_one_row_raises_error(project, container):
    content = build_json_lines({"user": "a", "item": "x"}, {"user": "b", "item": container})
    with pytest.raises(UsageError, match="'item'"):
        ingest_file(project, content, "history.jsonl")


def test_catalogue_with_object_as_ends_at_raises_error(project):
    (project.directory / "offers.jsonl").write_text(build_json_lines({"id": "x", "ends_at": {"$date": "2025-01-01"}}))
    with pytest.raises(UsageError, match=r"source\.offers\.columns\.ends_at.*ends_at\.\$date"):
        ingest_file(project, build_csv("a,x,2025-06-01"), offers="offers.jsonl")


def test_json_with_more_paths_than_limit_keeps_frequent_ones(project):
    rare_keys = {f"key{index}": 1 for index in range(MAX_NESTED_COLUMN_COUNT + 1)}
    rows = [{"user": "a", "z": {"a/b": "x"}, "counts": rare_keys}, {"user": "b", "z": {"a/b": "y"}, "counts": None}]
    columns = {"offer_id": "z.a/b", "occurred_at": "", "outcome": ""}
    assert ingest_file(project, build_json_lines(*rows), "history.jsonl", columns=columns).customer_ids == ["a", "b"]


def test_offers_in_array_raise_error_naming_it(project):
    project.write_history(pl.DataFrame({"user_id": ["a"], "items": [[{"item_id": "x"}]]}))
    with pytest.raises(UsageError, match=r"array 'items'; export one row for each item"):
        ingest_source(project)
