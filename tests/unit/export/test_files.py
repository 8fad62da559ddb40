import json
from pathlib import Path

import duckdb
import pytest

from ncf_pipeline.config.schema import PipelineConfig, SourceConfig, StoreConfig, TableSourceConfig
from ncf_pipeline.errors import UsageError
from ncf_pipeline.export.files import RESULT_TABLE, OutputFormat, export_result, get_output_format, validate_output_path


@pytest.fixture
def connection():
    with duckdb.connect() as connection:
        yield connection


@pytest.fixture
def config(tmp_path):
    for name in ("history", "store", "exports"):
        (tmp_path / name).mkdir()
    source = SourceConfig(str(tmp_path / "history"), offers=TableSourceConfig(str(tmp_path / "offers.csv")))
    return PipelineConfig(source, store=StoreConfig(str(tmp_path / "store")))


def create_result(connection, column_name, value):
    connection.execute(f'CREATE TABLE {RESULT_TABLE} AS SELECT ? AS "{column_name}"', [value])


@pytest.mark.parametrize(
    ("file_name", "requested_format", "expected_format"),
    [
        ("a.CSV", None, OutputFormat.CSV),
        ("a.parquet", None, OutputFormat.PARQUET),
        ("a.csv", "json", OutputFormat.JSON),
    ],
)
def test_get_output_format_by_request_or_extension_returns_format(file_name, requested_format, expected_format):
    assert get_output_format(Path(file_name), requested_format) == expected_format


@pytest.mark.parametrize(("file_name", "requested_format"), [("a.xlsx", None), ("a", None), ("a.csv", "table")])
def test_get_output_format_when_unsupported_raises_error(file_name, requested_format):
    with pytest.raises(UsageError, match="--out"):
        get_output_format(Path(file_name), requested_format)


@pytest.mark.parametrize("path", ["history/a.csv", "store/a.csv", "offers.csv", "pairs.csv", "absent/a.csv", "exports"])
def test_validate_output_path_when_protected_or_not_a_file_raises_error(config, tmp_path, path):
    with pytest.raises(UsageError, match="--out"):
        validate_output_path(tmp_path / path, config, input_paths=[str(tmp_path / "pairs.csv")])


def test_validate_output_path_in_other_directory_raises_no_error(config, tmp_path):
    validate_output_path(tmp_path / "exports/a.csv", config)


@pytest.mark.parametrize(
    ("column_name", "value", "expected_csv"),
    [
        ("note", "=1+1", "note\n'=1+1\n"),
        ("@note", "text", "'@note\ntext\n"),
        ("customer_id", "-42", "customer_id\n-42\n"),
        ("offer_name", "=known", "offer_name\n'=known\n"),
    ],
)
def test_export_csv_with_formula_like_text_escapes_only_formulas(
    connection, capsys, tmp_path, column_name, value, expected_csv
):
    create_result(connection, column_name, value)
    export_result(connection, OutputFormat.CSV, None, tmp_path, known_ids_query="SELECT '=known'")
    assert capsys.readouterr().out == expected_csv


@pytest.mark.parametrize(("column_name", "value"), [("customer_id", "=other"), ("recipient", "=known")])
def test_export_csv_with_formula_id_raises_error_and_writes_nothing(connection, tmp_path, column_name, value):
    create_result(connection, column_name, value)
    with pytest.raises(UsageError, match=column_name):
        export_result(connection, OutputFormat.CSV, tmp_path / "a.csv", tmp_path, known_ids_query="SELECT '=known'")
    assert list(tmp_path.iterdir()) == []


def test_export_json_with_formula_id_keeps_it_unchanged(connection, tmp_path):
    create_result(connection, "customer_id", "=other")
    export_result(connection, OutputFormat.JSON, tmp_path / "a.json", tmp_path)
    assert json.loads((tmp_path / "a.json").read_text()) == [{"customer_id": "=other"}]
