"""The `[exports.NAME]` sections."""

import re

import pytest

from benchmarks.project import write_config
from ncf_pipeline.config.export_targets import get_target_location
from ncf_pipeline.config.exports import list_export_tables
from ncf_pipeline.config.loading import load_config
from ncf_pipeline.config.schema import ExportConfig, redact_config
from ncf_pipeline.errors import UsageError

PASSWORD = "hunter2"
DATABASE_URI = f"postgresql://writer:{PASSWORD}@db.example.com/analytics"


@pytest.fixture
def load_exports(tmp_path):
    def load_config_with_exports(exports):
        path = tmp_path / "ncf.toml"
        write_config(path, {"source": {"uri": "history"}, "exports": exports})
        return load_config(path)

    return load_config_with_exports


@pytest.mark.parametrize(
    ("exports", "expected_text"),
    [
        ({"my-bi": {"uri": "out"}}, "'my-bi'"),
        ({"bï": {"uri": "out"}}, "'bï'"),
        ({"uri": DATABASE_URI}, "exports.uri must be a table"),
        ({"bi": {}}, "exports.bi.uri is required"),
        ({"bi": {"uri": "out", "table": ["offers"]}}, "did you mean exports.bi.tables?"),
        ({"bi": {"uri": "out", "tables": ["scores"]}}, "'scores'"),
        ({"bi": {"uri": "out", "tables": "offers"}}, "exports.bi.tables must be a list"),
        ({"bi": {"uri": "out", "tables": []}}, "exports.bi.tables"),
        ({"bi": {"uri": "out", "schema": "ncf"}}, "exports.bi.schema"),
        ({"bi": {"uri": DATABASE_URI, "schema": "é" * 32}}, "exports.bi.schema"),
        ({"bi": {"uri": DATABASE_URI, "schema": ""}}, "exports.bi.schema"),
        ({"bi": {"uri": DATABASE_URI.replace("postgresql", "mysql")}}, "mysql://"),
        ({"bi": {"uri": DATABASE_URI.replace("//", "/")}}, "exports.bi.uri"),
        ({"bi": {"uri": f"jdbc:{DATABASE_URI}"}}, "exports.bi.uri"),
        ({"bi": {"uri": f"host=db password={PASSWORD}"}}, "exports.bi.uri"),
        ({"bi": {"uri": "out\0"}}, "exports.bi.uri"),
        ({"bi": {"uri": "bi.duckdb"}}, "must be a directory"),
        ({"bi": {"uri": "$LAKE/ncf"}}, "${NAME}"),
        ({"bi": {"uri": "ncf_store"}}, "store.path"),
        ({"bi": {"uri": "out/../ncf_store/versions"}}, "store.path"),
        ({"bi": {"uri": "history/out"}}, "source.uri"),
        ({"a": {"uri": "out"}, "b": {"uri": "./out/"}}, "exports.a and exports.b"),
        ({"a": {"uri": "s3://bucket/out"}, "b": {"uri": "s3://bucket/out/?region=x"}}, "exports.a and exports.b"),
        (
            {"a": {"uri": DATABASE_URI}, "b": {"uri": "postgres://DB.example.com:5432/analytics", "schema": "ncf"}},
            "exports.a and exports.b",
        ),
    ],
)
def test_load_config_with_invalid_export_raises_error_without_password(load_exports, exports, expected_text):
    with pytest.raises(UsageError, match=re.escape(expected_text)) as error:
        load_exports(exports)
    assert PASSWORD not in str(error.value)


def test_load_config_resolves_directory_against_config_file(load_exports, tmp_path):
    assert load_exports({"bi": {"uri": "out"}}).exports["bi"].uri == str(tmp_path / "out")


def test_load_config_accepts_two_schemas_of_one_database(load_exports):
    config = load_exports({"a": {"uri": DATABASE_URI}, "b": {"uri": DATABASE_URI, "schema": "b"}})
    assert list(config.exports) == ["a", "b"]


def test_load_config_checks_variable_only_when_it_is_set(load_exports, tmp_path, monkeypatch):
    exports = {"bi": {"uri": "${EXPORT_URI}"}}
    assert load_exports(exports).exports["bi"].uri == "${EXPORT_URI}"
    (tmp_path / "link").symlink_to(tmp_path / "ncf_store")
    monkeypatch.setenv("EXPORT_URI", str(tmp_path / "link"))
    with pytest.raises(UsageError, match="store.path"):
        load_exports(exports)


def test_config_with_export_has_no_password_in_repr_or_manifest(load_exports):
    config = load_exports({"bi": {"uri": DATABASE_URI}})
    assert PASSWORD not in repr(config)
    assert redact_config(config) == redact_config(load_exports({}))


@pytest.mark.parametrize(
    ("uri", "expected_location"),
    [
        ("postgres://u:p@ss/w?rd@db:5433/bi?sslmode=require", "postgresql://db:5433/bi, schema ncf"),
        ("postgresql:///bi?host=/run&password=secret", "postgresql:///bi?host=/run, schema ncf"),
        ("postgresql://writer@db", "postgresql://db/writer, schema ncf"),
        ("s3://key:se/cret@bucket/a%20b/?endpoint_override=s3:9000", "s3://bucket/a b?endpoint_override=s3:9000"),
    ],
)
def test_target_location_omits_credentials_and_connection_options(uri, expected_location):
    assert get_target_location(ExportConfig(uri)) == expected_location


def test_list_export_tables_adds_revisions_and_removes_duplicates():
    export = ExportConfig("out", tables=("rejected_rows", "offers", "offers"))
    assert [table.name for table in list_export_tables(export)] == ["offers", "rejected_rows", "revisions"]
