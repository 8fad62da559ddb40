"""Stores that are corrupt, moved or from a newer release, and the properties of the warehouse file."""

import json
import os
import re
import shutil
import stat

import pytest

from tests.helpers.environment import REPOSITORY_ROOT
from tests.helpers.project import CliProject

CORRUPT_FILE_NAMES = ("weights.safetensors", "similar_offers.parquet")
# The storage version of DuckDB 1.0, and its position in the header of a database file.
DUCKDB_1_0_STORAGE_VERSION = 64
STORAGE_VERSION_BYTES = slice(12, 20)


@pytest.fixture
def corrupt_project(published_project):
    """A project in which the champion's `CORRUPT_FILE_NAMES` do not match their checksums."""
    published_project.run_command("versions")  # Rebuilds the copy's warehouse while the files are intact.
    for file_name in CORRUPT_FILE_NAMES:
        with (published_project.get_version_directory() / file_name).open("r+b") as file:
            file.seek(-20, os.SEEK_END)
            file.write(b"damage")
    return published_project


def mentions_corrupt_file(message):
    return any(file_name in message for file_name in CORRUPT_FILE_NAMES)


@pytest.mark.parametrize("command", ["versions", "run", "rollback"])
def test_command_on_newer_store_format_exits_1_and_names_format(published_project, command):
    registry = json.loads(published_project.registry_path.read_text())
    published_project.registry_path.write_text(json.dumps(registry | {"format": 999}))
    result = published_project.run_command(command, expected_exit_code=1)
    assert re.search(r"\b999\b", result.stderr.replace(str(published_project.directory), ""))


def test_explain_with_corrupt_weights_exits_1_and_names_file(corrupt_project):
    result = corrupt_project.run_command("explain", "cust-0000001", "offer-0000001", expected_exit_code=1)
    assert "weights.safetensors" in result.stderr


def test_sql_on_corrupt_snapshot_exits_1_and_names_file(corrupt_project):
    result = corrupt_project.run_command("sql", "FROM snapshots.similar_offers", expected_exit_code=1)
    assert "similar_offers.parquet" in result.stderr


def test_corrupt_version_is_neither_parent_nor_rollback_target(corrupt_project):
    run_result = corrupt_project.run_partition("2025-03-11")
    assert corrupt_project.read_manifest("2025-03-11.1")["parent_version"] is None
    assert mentions_corrupt_file(run_result.stdout)

    rollback_result = corrupt_project.run_command("rollback", expected_exit_code=1)
    assert corrupt_project.champion == "2025-03-11.1"
    assert mentions_corrupt_file(rollback_result.stderr)


def test_snapshots_after_store_is_moved_are_readable(published_project, tmp_path):
    published_project.run_command("versions")  # Points the snapshot views at the directory that is then moved.
    moved_project = CliProject(tmp_path / "glob [characters]")
    shutil.move(published_project.store_directory, moved_project.store_directory)
    moved_project.run_command("versions")
    assert moved_project.fetch_value("SELECT count(*) FROM snapshots.offer_scores") == len(moved_project.get_scores())


def test_warehouse_without_rest_of_store_serves_main_tables(published_project, shared_project):
    published_project.run_command("versions")  # Points the snapshot views at the directory that is then deleted.
    shutil.rmtree(published_project.store_directory / "versions")
    scores = published_project.get_scores()
    assert len(scores) > 5000
    assert scores == shared_project.get_scores()


def test_warehouse_file_is_read_only(shared_project):
    assert not shared_project.warehouse_path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)


def test_warehouse_file_uses_duckdb_1_0_storage_version(shared_project):
    version_bytes = shared_project.warehouse_path.read_bytes()[STORAGE_VERSION_BYTES]
    assert int.from_bytes(version_bytes, "little") == DUCKDB_1_0_STORAGE_VERSION


def test_warehouse_has_comment_on_every_documented_table(shared_project):
    documented_tables = re.findall(r"^## (\w+)$", (REPOSITORY_ROOT / "docs/tables.md").read_text(), re.MULTILINE)
    commented_tables = shared_project.fetch_column("SELECT table_name FROM duckdb_tables() WHERE comment <> ''")
    assert sorted(commented_tables) == sorted(documented_tables)


def test_warehouse_has_comment_on_every_column(shared_project):
    query = """SELECT bool_and(comment IS NOT NULL) FROM duckdb_columns()
               WHERE database_name = current_database() AND NOT internal"""
    assert shared_project.fetch_value(query) is True
