"""How backfills, rollbacks, promotions and retention change the champion and the set of versions."""

import pytest

from tests.helpers.patches import use_fast_runs
from tests.helpers.warehouse import get_parent_versions

BACKFILLED_STATUSES = {"2025-03-10.1": "champion", "2025-03-03.1": "challenger", "2025-03-09.1": "challenger"}


@pytest.fixture(scope="module")
def backfilled_project(create_project, shared_project):
    """A project that built 2025-03-03 and 2025-03-09 after its champion, 2025-03-10.1."""
    project = create_project(shared_project)
    with use_fast_runs():
        project.run_partition("2025-03-03")
        project.run_partition("2025-03-09")
    return project


@pytest.fixture(scope="module")
def rolled_back_project(create_project, shared_project):
    """A project that published 2025-03-12, backfilled 2025-03-11, and then rolled back."""
    project = create_project(shared_project)
    with use_fast_runs():
        project.run_partition("2025-03-12")
        project.run_partition("2025-03-11")
    project.run_command("rollback")
    return project


@pytest.fixture(scope="module")
def promoted_project(create_project, rolled_back_project):
    """A copy of `rolled_back_project` that published 2025-03-13, and then promoted the backfilled version."""
    project = create_project(rolled_back_project)
    with use_fast_runs():
        project.run_partition("2025-03-13")
    project.run_command("promote", "2025-03-11.1")
    return project


@pytest.fixture(scope="module")
def retention_run(create_project, shared_project):
    """A project with `keep_versions = 1`, and the versions that a reader could query after 2025-03-10.1 was pruned."""
    project = create_project(shared_project).update_config(store={"keep_versions": 1})
    with use_fast_runs():
        project.run_partition("2025-03-11")
        with project.connect_warehouse() as reader:
            project.run_partition("2025-03-12")
            rows = reader.execute("SELECT DISTINCT version FROM snapshots.offer_scores").fetchall()
        project.run_partition("2025-03-05")
    return project, {version for (version,) in rows}


def test_backfill_keeps_champion_and_its_scores(backfilled_project, shared_project):
    assert backfilled_project.statuses == BACKFILLED_STATUSES
    assert backfilled_project.get_scores() == shared_project.get_scores()


def test_backfill_never_uses_later_version_as_parent(backfilled_project):
    parent_versions = get_parent_versions(backfilled_project)
    assert parent_versions["2025-03-03.1"] is None
    assert parent_versions["2025-03-09.1"] == "2025-03-03.1"


def test_rerun_of_champion_partition_after_backfill_creates_no_version(create_project, backfilled_project):
    project = create_project(backfilled_project)
    project.run_partition("2025-03-10")
    assert project.statuses == BACKFILLED_STATUSES


def test_rollback_without_earlier_champion_exits_2(create_project, backfilled_project):
    project = create_project(backfilled_project)
    project.run_command("rollback", expected_exit_code=2)
    assert project.statuses == BACKFILLED_STATUSES


def test_rollback_restores_previous_champion_instead_of_backfill(rolled_back_project, shared_project):
    assert rolled_back_project.champion == "2025-03-10.1"
    assert rolled_back_project.get_scores() == shared_project.get_scores()


def test_rerun_of_rolled_back_partition_does_not_restore_it(create_project, rolled_back_project):
    project = create_project(rolled_back_project)
    result = project.run_partition("2025-03-12")
    assert "2025-03-12.1" in result.stdout
    assert project.read_version_record("2025-03-12.1")["rolled_back"] is True
    assert project.statuses == rolled_back_project.statuses


def test_run_after_rollback_does_not_use_rolled_back_parent(promoted_project):
    assert get_parent_versions(promoted_project)["2025-03-13.1"] == "2025-03-11.1"


def test_champion_history_records_every_change_and_its_cause(promoted_project):
    query = "SELECT version, cause, live_to IS NULL AS is_live FROM champion_history ORDER BY live_from"
    assert promoted_project.fetch_rows(query) == [
        ("2025-03-10.1", "published", False),
        ("2025-03-12.1", "published", False),
        ("2025-03-10.1", "rollback", False),
        ("2025-03-13.1", "published", False),
        ("2025-03-11.1", "promote", True),
    ]


def test_versions_command_lists_status_of_every_version(promoted_project):
    _header, *lines = promoted_project.run_command("versions").stdout.splitlines()
    listed_statuses = {version: status for version, status, *_ in map(str.split, lines)}
    assert listed_statuses["2025-03-11.1"] == "champion"
    assert listed_statuses == promoted_project.statuses


def test_retention_keeps_pruned_version_readable_by_open_connection(retention_run):
    _, readable_versions = retention_run
    assert readable_versions == {"2025-03-10.1", "2025-03-11.1"}


def test_retention_deletes_all_but_latest_version_and_last_two_champions(retention_run):
    project, _ = retention_run
    assert set(project.statuses) == {"2025-03-11.1", "2025-03-12.1", "2025-03-05.1"}
    assert not project.get_version_directory("2025-03-10.1").exists()


def test_rollback_after_pruning_succeeds_and_keeps_full_champion_history(retention_run, create_project):
    pruned_project, _ = retention_run
    project = create_project(pruned_project)
    project.run_command("rollback")
    champions = project.fetch_column("SELECT version FROM champion_history ORDER BY live_from")
    assert champions == ["2025-03-10.1", "2025-03-11.1", "2025-03-12.1", "2025-03-11.1"]
