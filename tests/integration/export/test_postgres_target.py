"""Concurrent readers, privileges and errors of an export to a real PostgreSQL server."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.store.schema import OFFER_SCORES
from tests.helpers.exports import (
    CUSTOMER_ID,
    EXPORT_NAME,
    FIRST_VERSION,
    SECOND_VERSION,
    assert_matches_warehouse,
    configure_export,
    export_project,
    fetch_frame,
    read_revision,
    run_killed_command,
)
from tests.helpers.postgres import PASSWORD, build_postgres_uri, execute_statements
from tests.helpers.project import CliProject

# The revision, and the version and row count of two tables, in one statement.
SUMMARY_QUERY = """
    SELECT (SELECT max(revision) FROM revisions), scores.version, embeddings.version AS embedding_version, count(*)
    FROM {0} JOIN {1} USING (customer_id)
    GROUP BY 2, 3
"""
JOINED_TABLES = ("offer_scores AS scores", "customer_embeddings AS embeddings")
READER_INTERVAL_SECONDS = 0.05
# Half of the session's lock_timeout, for which an export that waited for a reader would block.
MAX_EXPORT_SECONDS = 30


@pytest.fixture(autouse=True)
def _shorten_reader_timeout(monkeypatch):
    monkeypatch.setattr("ncf_pipeline.export.targets.postgres.cleanup.READER_TIMEOUT_SECONDS", 0.2)


@pytest.fixture
def target(postgres_target):
    return postgres_target


@pytest.fixture
def exported_project(project, target):
    export_project(configure_export(project, target))
    return project


@pytest.fixture
def role(target):
    """A new user without privileges."""
    name = f"{target.schema}_user"
    target.execute_statements(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
    return name


def fetch_summary(connection, joined_tables=JOINED_TABLES):
    return tuple(fetch_frame(connection, SUMMARY_QUERY.format(*joined_tables)).rows())


def compute_expected_summary(project):
    return tuple(project.fetch_rows(SUMMARY_QUERY.format(*JOINED_TABLES)))


@contextmanager
def open_transaction(target, isolation_level):
    """Yield a connection whose transaction has begun, and has not yet accessed a table."""
    with target.open_connection() as connection, connection.cursor() as cursor:
        cursor.executescript(f"BEGIN ISOLATION LEVEL {isolation_level}; SELECT 1")
        yield connection


def collect_summaries(target, isolation_level, joined_tables, stop_event):
    """Query until `stop_event` is set, and once more. A wait of a second for a lock raises an error."""
    summaries = set()
    with target.open_connection() as connection, connection.cursor() as cursor:
        cursor.executescript(f"SET lock_timeout = '1s'; SET default_transaction_isolation = '{isolation_level}'")
        while not stop_event.wait(READER_INTERVAL_SECONDS):
            summaries.add(fetch_summary(connection, joined_tables))
        summaries.add(fetch_summary(connection, joined_tables))
    return summaries


def test_concurrent_readers_see_whole_revisions_through_publication_rollback_and_kill(published_project, target):
    project = configure_export(published_project, target)
    project.run_command("export")
    expected_summaries = [compute_expected_summary(project)]
    stop_event = threading.Event()
    with ThreadPoolExecutor() as executor:
        readers = [
            executor.submit(collect_summaries, target, "read committed", JOINED_TABLES, stop_event),
            executor.submit(collect_summaries, target, "repeatable read", JOINED_TABLES[::-1], stop_event),
        ]
        try:
            project.run_partition("2025-03-11")
            project.run_command("export")
            expected_summaries.append(compute_expected_summary(project))
            project.run_command("rollback")
            expected_summaries.append(compute_expected_summary(project))
            run_killed_command(project, "promote", SECOND_VERSION)
            assert read_revision(target) == 3
            project.run_command("export")
            expected_summaries.append(compute_expected_summary(project))
        finally:
            stop_event.set()
    for reader in readers:
        assert reader.result() <= set(expected_summaries)
        assert reader.result() >= {expected_summaries[0], expected_summaries[2], expected_summaries[3]}


@pytest.mark.parametrize("has_lock", [False, True])
def test_repeatable_read_transaction_keeps_its_revision_across_two_exports(exported_project, target, has_lock):
    expected_summary = compute_expected_summary(exported_project)
    with open_transaction(target, "REPEATABLE READ") as connection:
        if has_lock:
            fetch_summary(connection)
        exported_project.run_command("rollback")
        assert fetch_summary(connection) == expected_summary
        exported_project.run_command("forget", CUSTOMER_ID)
        assert fetch_summary(connection) == expected_summary
        assert_matches_warehouse(target, exported_project)


def test_read_committed_transaction_with_locks_sees_next_revision_and_does_not_block_export(exported_project, target):
    with open_transaction(target, "READ COMMITTED") as connection:
        fetch_summary(connection)
        start_time = time.monotonic()
        exported_project.run_command("rollback")
        assert time.monotonic() - start_time < MAX_EXPORT_SECONDS
        assert fetch_summary(connection) == compute_expected_summary(exported_project)


def test_failed_first_export_leaves_no_view(project, target):
    project.run_command("versions")  # Rebuilds the copied store's warehouse, which needs the file.
    (project.get_version_directory() / "customer_embeddings.parquet").unlink()
    with pytest.raises(PipelineError, match="missing"):
        export_project(configure_export(project, target))
    assert target.list_tables() == set()


def test_forget_during_long_transaction_leaves_no_copy_and_next_export_frees_space(exported_project, target):
    customer_id = exported_project.fetch_value("SELECT min(customer_id) FROM offer_scores")
    size_query = "SELECT pg_total_relation_size('_ncf_offer_scores_a') - pg_total_relation_size(reltoastrelid) "
    size_query += "FROM pg_class WHERE oid = '_ncf_offer_scores_a'::regclass"
    with open_transaction(target, "REPEATABLE READ") as connection:
        fetch_summary(connection)
        exported_project.run_command("forget", customer_id)
        assert target.find_copies(customer_id) == set()
        assert target.fetch_column(size_query) != [0]
    assert export_project(exported_project).was_current
    assert target.fetch_column(size_query) == [0]


def test_analyst_view_and_grants_survive_exports(exported_project, target, role):
    target.execute_statements(
        "CREATE VIEW top_offers AS SELECT * FROM offer_scores WHERE rank = 1",
        "COMMENT ON VIEW offer_scores IS 'Edited'",
        f"GRANT USAGE ON SCHEMA {target.schema} TO {role}",
        f"GRANT SELECT ON offer_scores, top_offers TO {role}",
    )
    exported_project.run_command("forget", CUSTOMER_ID)
    exported_project.run_command("rollback")
    with target.open_connection(role) as connection:
        for name in ("offer_scores", "top_offers"):
            assert fetch_frame(connection, f"SELECT DISTINCT version FROM {name}").item() == FIRST_VERSION


def test_unexported_table_with_dependent_view_stays_without_rows(exported_project, target):
    target.execute_statements("CREATE VIEW top_offers AS SELECT * FROM offer_scores WHERE rank = 1")
    result = configure_export(exported_project, target, ["offers"]).run_command("export")
    assert "offer_scores" in result.stderr
    assert target.list_tables() == {"offers", "revisions", "offer_scores", "top_offers"}
    assert target.find_copies(CUSTOMER_ID) == set()


def test_user_table_that_replaced_view_is_not_modified(exported_project, target):
    target.execute_statements("DROP VIEW offer_scores")
    target.create_user_object("offer_scores")
    exported_project.run_command("export", expected_exit_code=1)
    configure_export(exported_project, target, ["offers"]).run_command("export")
    assert target.is_user_object_intact("offer_scores")


def test_released_schema_accepts_another_store_and_keeps_dependent_view(exported_project, target, tmp_path):
    target.execute_statements("CREATE VIEW top_offers AS SELECT * FROM offer_scores", "DELETE FROM _ncf_export")
    configure_export(CliProject(tmp_path / "other"), target).run_command("forget", "unknown")
    assert read_revision(target) == 1
    assert target.read_table("top_offers").is_empty()
    assert target.find_copies(CUSTOMER_ID) == set()


def test_views_have_native_types_and_comments(project, target):
    export_project(configure_export(project, target, ["offer_scores", "offer_embeddings", "offers"]))
    types = target.fetch_column(
        "SELECT format_type(atttypid, NULL) FROM pg_attribute WHERE attname IN ('attributes', 'embedding', 'ends_at') "
        "AND attrelid IN ('offers'::regclass, 'offer_embeddings'::regclass) ORDER BY attname"
    )
    assert types == ["text[]", "real[]", "timestamp with time zone"]
    assert target.fetch_column("SELECT obj_description('offer_scores'::regclass)") == [OFFER_SCORES.description]
    comments = target.fetch_column(
        "SELECT col_description(attrelid, attnum) FROM pg_attribute WHERE attrelid = 'offer_scores'::regclass "
        "ORDER BY attnum"
    )
    assert comments == [column.description for column in OFFER_SCORES.columns]


def test_lookup_by_customer_uses_index(exported_project, target):
    query = f"EXPLAIN SELECT * FROM offer_scores WHERE customer_id = '{CUSTOMER_ID}'"
    with (
        target.open_connection() as connection,
        connection.cursor(adbc_stmt_kwargs={"adbc.postgresql.use_copy": False}) as cursor,
    ):
        assert "_ncf_offer_scores_a_customer_id_rank" in str(cursor.execute(query).fetchall())


def test_catalogue_text_is_exported_with_nul_characters_replaced(project, target):
    catalogue = "offer_id,name,colour,ends_at\noffer-0000001,O'Neil\\é,r\0d,2031-01-01\noffer-0000002,,,\n"
    project.write_reference_table("offers", catalogue).run_partition("2025-03-11")
    export_project(configure_export(project, target, ["offers"]))
    offers = target.fetch_frame("SELECT offer_name, attributes, ends_at FROM offers WHERE offer_id = 'offer-0000001'")
    ends_at = project.fetch_value("SELECT ends_at FROM offers WHERE offer_id = 'offer-0000001'")
    assert offers.rows() == [("O'Neil\\é", ["colour=r\ufffdd"], ends_at)]


def test_schema_name_with_sql_syntax_stays_text(project, target):
    schema_name = """a"; DROP 'b' \\ {c} $1 é"""
    project.update_config(exports={EXPORT_NAME: {"uri": target.uri, "schema": schema_name, "tables": ["offers"]}})
    project.run_command("export")
    project.run_command("rollback")
    quoted_name = schema_name.replace('"', '""')
    assert target.fetch_column(f'SELECT DISTINCT version FROM "{quoted_name}".offers') == [FIRST_VERSION]


def test_export_needs_only_privileges_on_existing_schema(project, target, role):
    target.settings["uri"] = build_postgres_uri(target.port, user=role)
    configure_export(project, target)
    with pytest.raises(PipelineError, match="permission denied.*42501") as error:
        export_project(project)
    assert error.type is PipelineError
    target.execute_statements(f"CREATE SCHEMA {target.schema}", f"GRANT ALL ON SCHEMA {target.schema} TO {role}")
    export_project(project)
    expected_summary = compute_expected_summary(project)
    # This transaction belongs to another user, so the export sees only a part of its activity.
    with open_transaction(target, "REPEATABLE READ") as connection:
        project.run_command("rollback")
        assert fetch_summary(connection) == expected_summary


def test_export_to_locked_table_raises_transient_error(exported_project, target):
    target.settings["uri"] += "?options=-c%20lock_timeout%3D50"
    configure_export(exported_project, target)
    with open_transaction(target, "READ COMMITTED") as connection, connection.cursor() as cursor:
        cursor.executescript("LOCK TABLE _ncf_offer_scores_b IN SHARE MODE")
        exported_project.run_command("rollback", expected_exit_code=1)
        with pytest.raises(PipelineError, match="55P03.*still readable"):
            export_project(exported_project)
    assert read_revision(target) == 2


def test_value_that_server_rejects_is_not_in_error(exported_project, target):
    target.execute_statements(f"ALTER TABLE _ncf_offer_scores_b ADD CHECK (customer_id <> '{CUSTOMER_ID}')")
    stderr = exported_project.run_command("rollback", expected_exit_code=1).stderr
    assert "23514" in stderr
    assert CUSTOMER_ID not in stderr


def test_export_by_read_only_user_raises_permanent_error(project, target, role):
    execute_statements(target.uri, f"ALTER ROLE {role} SET default_transaction_read_only = on")
    target.settings["uri"] = build_postgres_uri(target.port, user=role)
    with pytest.raises(PipelineError, match="read-only.*25006"):
        export_project(configure_export(project, target))
