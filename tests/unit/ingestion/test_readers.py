"""The selection of files, formats, tables and dialects, and the reader interface."""

import zipfile

import duckdb
import pyarrow as pa
import pytest

from ncf_pipeline.config.schema import TableSourceConfig
from ncf_pipeline.database import connect_duckdb, quote_identifier
from ncf_pipeline.errors import PipelineError, UsageError
from ncf_pipeline.ingestion.column_mapping import ID_ROLES, TableSpec
from ncf_pipeline.ingestion.loader import ReadOptions, load_source_table, parse_hive_partitions
from ncf_pipeline.ingestion.read_errors import translate_read_error
from ncf_pipeline.ingestion.readers.base import ReadContext, SourceFragment, build_table_query, choose_table
from ncf_pipeline.ingestion.readers.duckdb_file import scan_duckdb
from ncf_pipeline.ingestion.readers.files import select_data_files
from ncf_pipeline.ingestion.readers.json import scan_json
from ncf_pipeline.ingestion.readers.listing import list_source
from ncf_pipeline.ingestion.readers.parquet import scan_parquet
from ncf_pipeline.ingestion.readers.registry import READERS_BY_SCHEME, detect_file_format, scan_source
from ncf_pipeline.ingestion.readers.s3 import S3Uri
from ncf_pipeline.ingestion.readers.text import Dialect, detect_dialect, scan_csv

TABLE_SPEC = TableSpec("source", ID_ROLES)


@pytest.fixture
def create_context(tmp_path):
    with connect_duckdb(tmp_path) as connection:
        yield lambda uri, **settings: ReadContext(
            connection, TableSourceConfig(str(uri), **settings), TABLE_SPEC, tmp_path
        )


def list_source_files(context):
    return select_data_files(context, list_source(context))


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def test_loader_with_registered_reader_loads_its_rows(create_context, monkeypatch):
    def scan_memory(context):
        context.connection.register("memory_rows", pa.table({"Item": [" a "], "User": [7.0]}))

        def build_query(columns, _time_filter):
            return build_table_query("memory_rows", map(quote_identifier, columns))

        yield SourceFragment("memory", {"Item": "VARCHAR", "User": "DOUBLE"}, build_query)

    monkeypatch.setitem(READERS_BY_SCHEME, "memory", scan_memory)
    context = create_context("memory://rows")
    load_source_table(context, "raw_rows", ReadOptions("UTC"))
    rows = context.connection.execute("SELECT file_name, row_number, customer_id, offer_id FROM raw_rows").fetchall()
    assert rows == [("memory", 1, "7", "a")]


def test_scan_source_with_unregistered_scheme_raises_error(create_context):
    with pytest.raises(PipelineError, match=r"source\.uri.*unregistered://"):
        next(scan_source(create_context("unregistered://rows")))


@pytest.mark.parametrize(
    ("file_name", "content", "expected_reader"),
    [
        ("events.JSONL.gz", b"", scan_json),
        ("events.csv", b"PAR1", scan_csv),
        ("part-0", b"PAR1....", scan_parquet),
        ("part-0", b"\n\x00345678DUCK", scan_duckdb),
        ("part-0", b'{"a": 1}', scan_json),
        ("part-0", b"a,b", scan_csv),
    ],
)
def test_detect_file_format_by_extension_or_signature_selects_reader(
    create_context, tmp_path, file_name, content, expected_reader
):
    (tmp_path / file_name).write_bytes(content)
    (file,) = list_source_files(create_context(tmp_path / file_name))
    assert detect_file_format(file).reader is expected_reader


def test_list_source_files_in_directory_omits_non_data_files(create_context, tmp_path):
    create_files(tmp_path, "b.csv", "day=1/a.csv", "_SUCCESS", ".hidden/c.csv", "README.txt", "~$b.xlsx", "b.crc")
    assert [file.name for file in list_source_files(create_context(tmp_path))] == ["b.csv", "day=1/a.csv"]


@pytest.mark.parametrize("metadata_file", ["a/_delta_log/0.json", ".hoodie/commit", "a/metadata/v1.metadata.json"])
def test_list_source_files_with_table_metadata_raises_error(create_context, tmp_path, metadata_file):
    create_files(tmp_path, "a.parquet", metadata_file)
    with pytest.raises(PipelineError):
        list_source_files(create_context(tmp_path))


def test_list_source_files_with_symbolic_links_lists_each_file_once(create_context, tmp_path):
    create_files(tmp_path, "export/day=1/a.csv", "other/b.csv")
    for name, target in {"latest": "day=1", "linked": "../other", "loop": "."}.items():
        (tmp_path / "export" / name).symlink_to(target)
    files = list_source_files(create_context(tmp_path / "export"))
    assert [file.name for file in files] == ["day=1/a.csv", "linked/b.csv"]


def test_list_source_files_with_glob_selects_matches(create_context, tmp_path):
    create_files(tmp_path, "2025/a/x.csv", "2025/x.json", "2025/y.csv", "other/z.csv")
    assert [file.name for file in list_source_files(create_context(tmp_path / "20*/**/*.csv"))] == [
        "2025/a/x.csv",
        "2025/y.csv",
    ]


def test_loader_with_zip_of_several_files_reads_each_data_file(create_context, tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("README.txt", "An export")
        archive.writestr("__MACOSX/._a.csv", "metadata")
        archive.writestr("a.csv", "user,item\na,x\n")
        archive.writestr("item=y/b.jsonl", '{"user": "b"}')
    context = create_context(tmp_path / "export.zip")
    load_source_table(context, "raw_rows", ReadOptions("UTC"))
    rows = context.connection.execute("SELECT file_name, customer_id, offer_id FROM raw_rows").fetchall()
    assert rows == [("export.zip/a.csv", "a", "x"), ("export.zip/item=y/b.jsonl", "b", "y")]


@pytest.mark.parametrize("query", ["SELECT isfinite([1])", "FROM absent", "SELECT 'cust-1'::INTEGER"])
def test_translate_read_error_with_query_error_reports_no_damage_and_no_value(create_context, query):
    context = create_context("history.parquet")
    with pytest.raises(duckdb.Error) as error:
        context.connection.execute(query)
    message = str(translate_read_error(error.value, context))
    assert error.typename in message
    assert "corrupt" not in message
    assert "cust-1" not in message


@pytest.mark.parametrize(
    ("uri", "expected_uri"),
    [
        ("s3://bucket/a b/é#1/", S3Uri("", "", "bucket/a b/é#1", "")),
        ("s3://bucket?endpoint_override=host:1", S3Uri("", "", "bucket", "endpoint_override=host:1")),
        ("s3://key:a/b+c@bucket/a%20b?region=x", S3Uri("key", "a/b+c", "bucket/a b", "region=x")),
        ("s3://key:a@b@bucket/c@d", S3Uri("key", "a@b", "bucket/c@d", "")),
    ],
)
def test_s3_uri_with_unencoded_characters_is_parsed(uri, expected_uri):
    assert S3Uri.from_text(uri) == expected_uri


def test_parse_hive_partitions_with_escaped_and_null_values_decodes_them():
    file_name = "city=New%20York/tier=__HIVE_DEFAULT_PARTITION__/a=b.csv"
    assert parse_hive_partitions(file_name) == {"city": "New York", "tier": ""}


@pytest.mark.parametrize(
    ("table_names", "expected_name"),
    [
        (["other", "Interaction_History"], "Interaction_History"),
        (["other", "sales.interaction_history"], "sales.interaction_history"),
        (["events"], "events"),
    ],
)
def test_choose_table_without_setting_returns_default_or_only_table(create_context, table_names, expected_name):
    assert choose_table(create_context("source.duckdb"), table_names, "source.duckdb") == expected_name


@pytest.mark.parametrize(("table", "table_names"), [(None, ["a", "b"]), ("absent", ["a"])])
def test_choose_table_without_unique_match_raises_error(create_context, table, table_names):
    with pytest.raises(UsageError, match=r"source\.table"):
        choose_table(create_context("source.duckdb", table=table), table_names, "source.duckdb")


@pytest.mark.parametrize(
    ("lines", "expected_dialect"),
    [
        (["Export, March", "", "user;item", "a;1"], Dialect(";", 3, ("user", "item"))),
        (["Export", "x|y|z", "a|1|2"], Dialect("|", 2, ("x", "y", "z"))),
    ],
)
def test_detect_dialect_with_title_lines_skips_them(lines, expected_dialect):
    assert detect_dialect(lines, TABLE_SPEC, separator=None, header=None) == expected_dialect


def test_detect_dialect_with_configured_header_skips_no_line():
    header = ("user", "item")
    assert detect_dialect(["a::1", "b::2"], TABLE_SPEC, separator=None, header=header) == Dialect("::", 0, header)
