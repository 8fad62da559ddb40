"""What every export target must do. A new target needs a client in `tests/helpers/exports.py`, and a fixture."""

import tarfile

import pytest

from ncf_pipeline.config.loading import load_config
from ncf_pipeline.errors import PipelineError
from ncf_pipeline.export.status import list_outdated_exports
from ncf_pipeline.serving.promotion import roll_back_champion
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.revisions import RevisionCause
from ncf_pipeline.store.schema import TABLES
from tests.helpers.data import build_events, concat_frames, generate_clicks
from tests.helpers.environment import REPOSITORY_ROOT
from tests.helpers.exports import (
    CUSTOMER_ID,
    EXPORT_NAME,
    FIRST_VERSION,
    SAMPLE_TABLES,
    SECOND_VERSION,
    assert_matches_warehouse,
    configure_export,
    export_project,
    read_revision,
    run_killed_command,
)
from tests.helpers.patches import use_fast_runs
from tests.helpers.postgres import PASSWORD
from tests.helpers.project import DIVERGENT_MODEL_CONFIG, CliProject

WRONG_PASSWORD = "wr0ng"
TARGET_FIXTURES = ["postgres_target", "directory_target"]
# S3 differs from a directory only in its file operations, so it runs the tests that cover all of those.
including_s3 = pytest.mark.parametrize("target", [*TARGET_FIXTURES, "s3_target"], indirect=True)


@pytest.fixture(params=TARGET_FIXTURES)
def target(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def exported_project(project, target):
    export_project(configure_export(project, target))
    return project


def commit_revision(project, cause):
    store = ModelStore(project.store_directory)
    with store.acquire_write_lock():
        store.commit_revision(store.load_registry(), cause)


@including_s3
def test_export_of_every_table_matches_warehouse(project, target):
    result = export_project(configure_export(project, target, list(TABLES)))
    assert_matches_warehouse(target, project, list(TABLES))
    assert (result.name, result.revision, result.was_current) == (EXPORT_NAME, 2, False)
    assert result.row_counts == {name: project.fetch_value(f"SELECT count(*) FROM {name}") for name in TABLES}
    assert PASSWORD not in result.location


def test_second_export_of_revision_writes_nothing(project, target):
    first_result = export_project(configure_export(project, target))
    storage_ids = [target.get_storage_id(name) for name in SAMPLE_TABLES]
    second_result = export_project(project)
    assert second_result.was_current
    assert second_result.row_counts == first_result.row_counts
    assert [target.get_storage_id(name) for name in SAMPLE_TABLES] == storage_ids


def test_export_reloads_only_changed_tables(exported_project, target):
    storage_ids = {name: target.get_storage_id(name) for name in SAMPLE_TABLES}
    commit_revision(exported_project, RevisionCause.ELIGIBILITY)
    export_project(exported_project)
    assert [name for name in SAMPLE_TABLES if target.get_storage_id(name) == storage_ids[name]] == [
        "customer_embeddings"
    ]
    assert_matches_warehouse(target, exported_project)


def test_rollback_and_promote_update_export(exported_project, target):
    exported_project.run_command("rollback")
    assert set(target.read_table("offer_scores")["version"]) == {FIRST_VERSION}
    exported_project.run_command("promote", SECOND_VERSION)
    assert read_revision(target) == 4
    assert_matches_warehouse(target, exported_project)


def test_export_after_skipped_revisions_has_their_changes(exported_project, target):
    roll_back_champion(load_config(exported_project.config_path))
    commit_revision(exported_project, RevisionCause.VERSION_ADDED)
    export_project(exported_project)
    assert_matches_warehouse(target, exported_project)


@including_s3
def test_export_rebuilds_deleted_table_and_deleted_target(exported_project, target):
    target.delete_table("offer_scores")
    assert not export_project(exported_project).was_current
    assert_matches_warehouse(target, exported_project)
    target.delete_export()
    assert not export_project(exported_project).was_current
    assert_matches_warehouse(target, exported_project)


def test_export_follows_changed_tables_setting(exported_project, target):
    export_project(configure_export(exported_project, target, ["offers"]))
    assert_matches_warehouse(target, exported_project, ["offers", "revisions"])


def test_export_of_restored_store_replaces_revision_with_same_number(exported_project, target, tmp_path):
    backup = exported_project.copy_project(tmp_path / "backup")
    exported_project.run_command("rollback")
    commit_revision(backup, RevisionCause.VERSION_ADDED)
    assert export_project(backup).revision == read_revision(target) == 3
    assert_matches_warehouse(target, backup)


def test_export_of_store_restored_from_before_erasure_is_refused_until_it_is_repeated(
    exported_project, target, tmp_path
):
    backup = exported_project.copy_project(tmp_path / "backup")
    exported_project.run_command("forget", CUSTOMER_ID)
    assert "ncf forget" in backup.run_command("export", expected_exit_code=1).stderr
    assert target.find_copies(CUSTOMER_ID) == set()
    backup.run_command("forget", CUSTOMER_ID)
    assert_matches_warehouse(target, backup)


def test_export_of_second_store_is_refused(exported_project, target, tmp_path):
    other_project = configure_export(CliProject(tmp_path / "other"), target)
    result = other_project.run_command("forget", CUSTOMER_ID, expected_exit_code=1)
    assert "another store" in result.stderr
    assert "still readable" not in result.stderr
    assert_matches_warehouse(target, exported_project)


@including_s3
def test_export_keeps_user_object(project, target):
    target.create_user_object(target.unreserved_name)
    configure_export(project, target).run_command("export")
    project.run_command("forget", CUSTOMER_ID)
    assert target.is_user_object_intact(target.unreserved_name)


def test_export_over_user_object_is_refused(project, target):
    target.create_user_object(target.reserved_name)
    with pytest.raises(PipelineError, match=target.reserved_name):
        export_project(configure_export(project, target))
    assert target.is_user_object_intact(target.reserved_name)
    assert not (project.store_directory / "exports").exists()


@including_s3
def test_killed_export_leaves_previous_revision_and_next_export_completes(exported_project, target):
    run_killed_command(exported_project, "forget", CUSTOMER_ID)
    assert read_revision(target) == 2
    assert CUSTOMER_ID in target.read_table("offer_scores")["customer_id"]
    assert list_outdated_exports(load_config(exported_project.config_path)) == [EXPORT_NAME]
    export_project(exported_project)
    assert_matches_warehouse(target, exported_project)
    assert target.find_copies(CUSTOMER_ID) == set()


def test_export_of_corrupt_file_fails_and_leaves_previous_revision(exported_project, target):
    roll_back_champion(load_config(exported_project.config_path))
    (exported_project.get_version_directory() / "customer_embeddings.parquet").write_bytes(b"corrupt")
    with pytest.raises(PipelineError, match="checksum.*still readable"):
        export_project(exported_project)
    assert read_revision(target) == 2
    assert set(target.read_table("offer_scores")["version"]) == {SECOND_VERSION}


@including_s3
def test_forget_leaves_no_copy_of_customer(project, target):
    # The lowest id is also a bound of the planner's histograms.
    customer_id = project.fetch_value("SELECT min(customer_id) FROM offer_scores")
    export_project(configure_export(project, target, tables=None))
    project.run_command("rollback")
    assert target.find_copies(customer_id)
    configure_export(project, target)
    project.run_command("forget", customer_id)
    assert target.find_copies(customer_id) == set()
    assert_matches_warehouse(target, project)


@pytest.fixture(scope="module")
def opted_out_project(shared_project, create_project):
    """A copy of the shared project, after a rejected run that read an opt-out of `CUSTOMER_ID`."""
    project = create_project(shared_project)
    opt_out = build_events((CUSTOMER_ID, None, "2025-03-11", "opt_out"))
    project.write_history(concat_frames(generate_clicks(), opt_out)).update_config(model=DIVERGENT_MODEL_CONFIG)
    with use_fast_runs():
        project.run_partition("2025-03-11", expected_exit_code=1)
    return project


def test_opt_out_in_rejected_run_leaves_every_exported_list(published_project, opted_out_project, target, tmp_path):
    list_names = ["offer_scores", "offer_audiences"]
    export_project(configure_export(published_project, target, list_names))
    assert all(CUSTOMER_ID in target.read_table(name)["customer_id"] for name in list_names)
    project = opted_out_project.copy_project(tmp_path / "opted_out")
    configure_export(project, target, list_names).run_command("export")
    assert project.statuses[SECOND_VERSION] == "rejected"
    assert not any(CUSTOMER_ID in target.read_table(name)["customer_id"] for name in list_names)


def test_export_of_format_1_store_matches_its_warehouse(target, tmp_path):
    project = CliProject(tmp_path / "format_1")
    with tarfile.open(REPOSITORY_ROOT / "tests/fixtures/store_format_1.tar.xz") as archive:
        archive.extractall(project.directory)
    configure_export(project, target, list(TABLES)).run_command("export")
    assert_matches_warehouse(target, project, list(TABLES))


@pytest.mark.parametrize("target", ["postgres_target", "s3_target"], indirect=True)
def test_export_with_wrong_password_raises_permanent_error_without_it(project, target):
    target.settings["uri"] = target.settings["uri"].replace(PASSWORD, WRONG_PASSWORD)
    with pytest.raises(PipelineError, match="authentication|credentials") as error:
        export_project(configure_export(project, target))
    assert error.type is PipelineError
    assert WRONG_PASSWORD not in str(error.value)
