"""Reading from a real PostgreSQL server on loopback."""

import socket
import sys
import threading
from contextlib import contextmanager, suppress

import pytest
from adbc_driver_postgresql import dbapi

from ncf_pipeline.errors import PipelineError, TransientError, UsageError
from tests.helpers.data import generate_interactions, parse_utc
from tests.helpers.environment import LOOPBACK_HOST, find_free_port
from tests.helpers.ingestion import assert_same_scores, ingest_source
from tests.helpers.postgres import PASSWORD, build_postgres_uri, execute_statements, start_postgres

WRONG_PASSWORD = "wr0ng"
# Enough for the handshake and the table list, but not for all of the rows.
TRUNCATED_RESPONSE_BYTES = 180_000
PROXY_BUFFER_BYTES = 4096
# The driver reads the server's types on one connection, and runs the queries on another.
DRIVER_CONNECTION_COUNT = 2
CREATE_TYPED_VIEW = """
    CREATE VIEW "Quoted ""view" AS
    SELECT md5(customer_id)::uuid AS customer_id, right(offer_id, 2)::numeric AS offer_id, occurred_at::date
    FROM interaction_history
"""


@pytest.fixture(scope="module")
def postgres_port():
    """The port of a server with the table `interaction_history`, and a view of it with other column types."""
    port = find_free_port()
    with start_postgres(port):
        with dbapi.connect(build_postgres_uri(port), autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("interaction_history", generate_interactions().to_arrow())
            cursor.execute(CREATE_TYPED_VIEW)
            cursor.execute(f"CREATE ROLE analyst LOGIN PASSWORD '{PASSWORD}'")
        yield port


def forward_bytes(source, target, max_byte_count):
    remaining_byte_count = max_byte_count
    with suppress(OSError):
        while remaining_byte_count > 0 and (data := source.recv(min(remaining_byte_count, PROXY_BUFFER_BYTES))):
            target.sendall(data)
            remaining_byte_count -= len(data)
        target.shutdown(socket.SHUT_RDWR)


@contextmanager
def start_truncating_proxy(server_port):
    """Yield the port of a proxy that closes each connection after `TRUNCATED_RESPONSE_BYTES` from the server."""
    with socket.create_server((LOOPBACK_HOST, 0)) as listener:

        def serve_connections():
            for _ in range(DRIVER_CONNECTION_COUNT):
                client, _ = listener.accept()
                server = socket.create_connection((LOOPBACK_HOST, server_port))
                threading.Thread(target=forward_bytes, args=(client, server, sys.maxsize), daemon=True).start()
                forward_bytes(server, client, TRUNCATED_RESPONSE_BYTES)

        threading.Thread(target=serve_connections, daemon=True).start()
        _, proxy_port = listener.getsockname()
        yield proxy_port


def assert_run_fails(published_project, uri, expected_cause):
    """Assert that a run on `uri` reports the driver's `expected_cause` without a password, and adds no version."""
    published_project.update_config(source={"uri": uri})
    stderr = published_project.run_partition("2025-03-11", expected_exit_code=1).stderr
    assert expected_cause in stderr
    assert PASSWORD not in stderr
    assert WRONG_PASSWORD not in stderr
    assert published_project.statuses == {"2025-03-10.1": "champion"}


@pytest.mark.persistent_instance
def test_run_on_postgres_matches_parquet_without_storing_password(shared_project, project, postgres_port):
    output = assert_same_scores(shared_project, project, uri=build_postgres_uri(postgres_port))
    assert PASSWORD not in output
    assert project.find_files_containing(PASSWORD) == set()


def test_run_on_view_with_uuid_and_numeric_ids_reads_them_as_text(project, postgres_port, monkeypatch):
    monkeypatch.setenv("DATABASE_PASSWORD", PASSWORD)
    uri = build_postgres_uri(postgres_port, "${DATABASE_PASSWORD}")
    project.update_config(source={"uri": uri, "table": 'Quoted "view'}).run_partition("2025-03-10")
    assert project.fetch_rows("SELECT max(offer_id), max(length(customer_id)) FROM offer_scores") == [("9", 36)]


def test_run_on_closed_port_fails(published_project):
    assert_run_fails(published_project, build_postgres_uri(find_free_port()), "refused")


@pytest.mark.parametrize(
    ("password", "expected_cause"), [(WRONG_PASSWORD, "authentication"), (f"{WRONG_PASSWORD}%zz", "invalid")]
)
def test_run_with_wrong_password_fails(published_project, postgres_port, password, expected_cause):
    assert_run_fails(published_project, build_postgres_uri(postgres_port, password), expected_cause)


def test_run_with_connection_lost_while_streaming_fails(published_project, postgres_port):
    with start_truncating_proxy(postgres_port) as proxy_port:
        assert_run_fails(published_project, build_postgres_uri(proxy_port), "closed the connection")


def test_read_from_closed_port_raises_transient_error(project):
    with pytest.raises(TransientError):
        ingest_source(project, uri=build_postgres_uri(find_free_port()))


def test_read_with_wrong_password_raises_permanent_error(project, postgres_port):
    with pytest.raises(PipelineError) as error:
        ingest_source(project, uri=build_postgres_uri(postgres_port, WRONG_PASSWORD))
    assert error.type is PipelineError


@pytest.mark.parametrize(
    ("table", "statements", "expected_pattern"),
    [
        ("ungranted", ["CREATE TABLE ungranted (customer_id text)"], "permission denied.*'customer_id'"),
        (
            "secured",
            [
                "CREATE TABLE secured AS SELECT customer_id FROM interaction_history",
                "ALTER TABLE secured ENABLE ROW LEVEL SECURITY",
                "GRANT SELECT ON secured TO analyst",
            ],
            "row-level security.*42501",
        ),
        (
            "unpopulated",
            [
                "CREATE MATERIALIZED VIEW unpopulated AS SELECT customer_id FROM interaction_history WITH NO DATA",
                "GRANT SELECT ON unpopulated TO analyst",
            ],
            "55000",
        ),
        (
            "miscast",
            [
                "CREATE VIEW miscast AS SELECT customer_id::integer FROM interaction_history",
                "GRANT SELECT ON miscast TO analyst",
            ],
            "22P02",
        ),
    ],
)
def test_unreadable_exclusions_raise_permanent_error_without_cell_value(
    published_project, postgres_port, table, statements, expected_pattern
):
    execute_statements(build_postgres_uri(postgres_port), *statements)
    exclusions = {"uri": build_postgres_uri(postgres_port, user="analyst"), "table": table}
    with pytest.raises(PipelineError, match=expected_pattern) as error:
        ingest_source(published_project, exclusions=exclusions)
    assert error.type is PipelineError
    assert "cust-" not in str(error.value)


def test_read_with_grant_on_mapped_columns_only_succeeds(project, postgres_port):
    execute_statements(
        build_postgres_uri(postgres_port),
        "CREATE TABLE partly_granted AS SELECT 'a' AS customer_id, 'x' AS offer_id, DATE '2025-01-01' AS "
        "occurred_at, 'private' AS note",
        "GRANT SELECT (customer_id, offer_id, occurred_at) ON partly_granted TO analyst",
    )
    uri = build_postgres_uri(postgres_port, user="analyst")
    assert ingest_source(project, uri=uri, table="partly_granted").customer_ids == ["a"]


def test_read_of_locked_table_raises_transient_error(project, postgres_port):
    uri = build_postgres_uri(postgres_port)
    with dbapi.connect(uri) as connection, connection.cursor() as cursor:
        cursor.execute("LOCK TABLE interaction_history")
        with pytest.raises(TransientError, match="55P03"):
            ingest_source(project, uri=f"{uri}?options=-c%20lock_timeout%3D50")


def test_read_without_configured_lock_timeout_sets_one(project, postgres_port):
    uri = build_postgres_uri(postgres_port)
    execute_statements(uri, "CREATE VIEW settings AS SELECT current_setting('lock_timeout') AS customer, 1 AS offer")
    assert ingest_source(project, uri=uri, table="settings").customer_ids == ["1min"]


def test_read_from_latin1_database_by_qualified_name_decodes_ids(project, postgres_port):
    create_database = "CREATE DATABASE latin1 ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"
    execute_statements(build_postgres_uri(postgres_port), create_database)
    uri = build_postgres_uri(postgres_port, database="latin1")
    execute_statements(uri, "CREATE TABLE events AS SELECT 'Ren' || chr(233) AS customer_id, 'x' AS offer_id")
    assert ingest_source(project, uri=uri, table="public.events").customer_ids == ["René"]


def test_read_with_json_column_as_id_raises_error(project, postgres_port):
    uri = build_postgres_uri(postgres_port)
    execute_statements(uri, "CREATE VIEW documents AS SELECT 'a' AS customer_id, '{}'::jsonb AS offer_id")
    with pytest.raises(UsageError, match="'offer_id'"):
        ingest_source(project, uri=uri, table="documents")


@pytest.mark.parametrize("data_type", ["date", "timestamp", "timestamptz"])
def test_catalogue_with_infinite_dates_has_open_or_empty_ranges(published_project, postgres_port, data_type):
    uri = build_postgres_uri(postgres_port)
    table = f"offers_{data_type}"
    execute_statements(
        uri,
        f"CREATE TABLE {table} (offer_id text, starts_at {data_type}, ends_at {data_type})",
        f"INSERT INTO {table} VALUES ('a', '-infinity', 'infinity'), ('b', 'infinity', NULL), ('c', NULL, '-infinity')",
    )
    offers = ingest_source(published_project, offers={"uri": uri, "table": table}).tables["offers"]
    open_offer, unstarted_offer, ended_offer = offers.rows(named=True)
    assert (open_offer["starts_at"], open_offer["ends_at"]) == (None, None)
    assert unstarted_offer["starts_at"] > parse_utc("9000-01-01").timestamp() * 1e6
    assert ended_offer["ends_at"] < parse_utc("1971-01-01").timestamp() * 1e6


def test_init_on_postgres_counts_rows_without_writing_password(project, postgres_port):
    project.config_path.unlink()
    result = project.run_command("init", build_postgres_uri(postgres_port))
    assert "6,000" in result.stdout
    assert PASSWORD not in result.output
    assert PASSWORD not in project.config_path.read_text()
