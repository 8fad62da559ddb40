"""How the commands report exports, the store's records of them, and the files of a Parquet export."""

import shutil

import pytest

from ncf_pipeline.config.loading import load_config
from ncf_pipeline.export.status import list_outdated_exports
from ncf_pipeline.export.updates import update_exports
from ncf_pipeline.store.schema import TABLES
from tests.helpers.environment import find_free_port
from tests.helpers.exports import (
    CUSTOMER_ID,
    EXPORT_NAME,
    FIRST_VERSION,
    configure_export,
    export_project,
    read_revision,
    run_killed_command,
)
from tests.helpers.postgres import PASSWORD, build_postgres_uri
from tests.helpers.project import CliProject
from tests.helpers.webhook import start_webhook

INCOMPLETE_ERASURE = "erasure is incomplete"


@pytest.fixture
def target(directory_target):
    return directory_target


@pytest.fixture
def exported_project(project, target):
    export_project(configure_export(project, target))
    return project


def list_outdated(project):
    return list_outdated_exports(load_config(project.config_path))


def test_export_without_revision_returns_none_and_creates_nothing(target, tmp_path):
    project = configure_export(CliProject(tmp_path / "new"), target)
    assert export_project(project) is None
    assert list_outdated(project) == []
    assert list(tmp_path.rglob("*")) == [project.directory, project.config_path]


def test_default_export_has_every_table_but_rejected_rows(project, target):
    configure_export(project, target, tables=None).run_command("export")
    assert target.list_tables() == set(TABLES) - {"rejected_rows"}


def test_failed_export_does_not_stop_next_one_and_sends_alert(project, target):
    (project.directory / "file").touch()
    unreachable_uri = build_postgres_uri(find_free_port())
    project.update_config(exports={"database": {"uri": unreachable_uri}, "files": {"uri": "file/export"}})
    with start_webhook() as webhook:
        configure_export(project, target).update_config(schedule={"webhook": webhook.url})
        result = project.run_command("rollback", expected_exit_code=1)
        errors = update_exports(load_config(project.config_path)).errors
    assert project.champion == target.read_manifest()["version"] == FIRST_VERSION
    assert list(errors) == ["database", "files"]
    assert webhook.list_notifications() == [("failed", None)] * 2
    assert list_outdated(project) == ["database", "files"]
    assert PASSWORD not in result.output + str(webhook.payloads)


def test_erasure_is_incomplete_until_export_succeeds(project, target, monkeypatch):
    monkeypatch.setenv("EXPORT_URI", target.path)
    project.update_config(exports={EXPORT_NAME: {"uri": "${EXPORT_URI}"}}).run_command("export")
    monkeypatch.delenv("EXPORT_URI")
    assert project.run_command("versions").stderr == ""
    result = project.run_command("forget", CUSTOMER_ID, expected_exit_code=1)
    assert INCOMPLETE_ERASURE in result.stderr
    assert CUSTOMER_ID not in result.output
    assert project.run_command("versions").stderr.count(INCOMPLETE_ERASURE) == 1
    monkeypatch.setenv("EXPORT_URI", target.path)
    project.run_command("export")
    assert project.run_command("versions").stderr == ""
    assert target.find_copies(CUSTOMER_ID) == set()


def test_erasure_is_incomplete_until_old_files_are_deleted(exported_project, target, monkeypatch):
    def refuse_deletion(_storage, _name):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr("ncf_pipeline.export.targets.directory.DirectoryStorage.delete_file", refuse_deletion)
        assert INCOMPLETE_ERASURE in exported_project.run_command("forget", CUSTOMER_ID, expected_exit_code=1).stderr
    assert read_revision(target) == 3
    assert INCOMPLETE_ERASURE in exported_project.run_command("versions").stderr
    assert export_project(exported_project).was_current
    assert target.find_copies(CUSTOMER_ID) == set()


@pytest.mark.parametrize("settings", [None, {"uri": "elsewhere"}], ids=["removed", "redirected"])
def test_erasure_warns_about_unconfigured_export_until_its_record_is_deleted(exported_project, target, settings):
    (record_path,) = (exported_project.store_directory / "exports").iterdir()
    exported_project.update_config(exports={EXPORT_NAME: settings})
    assert target.path not in exported_project.run_command("versions").stderr
    for arguments, exit_code in ((["forget", CUSTOMER_ID], 1), (["versions"], 0)):
        stderr = exported_project.run_command(*arguments, expected_exit_code=exit_code).stderr
        assert target.path in stderr
        assert str(record_path) in stderr
    record_path.unlink()
    assert exported_project.run_command("versions").stderr == ""


def test_erasure_warns_about_unconfigured_export_that_was_killed(project, target):
    run_killed_command(configure_export(project, target), "export")
    project.update_config(exports={EXPORT_NAME: None})
    assert target.path in project.run_command("forget", CUSTOMER_ID, expected_exit_code=1).stderr


def test_renamed_export_is_not_unconfigured_export(exported_project, target):
    exported_project.update_config(exports={EXPORT_NAME: None, "renamed": target.settings})
    assert exported_project.run_command("forget", CUSTOMER_ID).stderr == ""


@pytest.mark.parametrize("change", [{"uri": "elsewhere"}, {"tables": ["offers"]}], ids=str)
def test_export_with_changed_setting_is_outdated(exported_project, change):
    assert list_outdated(exported_project) == []
    exported_project.update_config(exports={EXPORT_NAME: exported_project.sections["exports"][EXPORT_NAME] | change})
    assert list_outdated(exported_project) == [EXPORT_NAME]


def test_export_without_record_is_outdated_until_target_is_checked(exported_project):
    shutil.rmtree(exported_project.store_directory / "exports")
    assert list_outdated(exported_project) == [EXPORT_NAME]
    assert export_project(exported_project).was_current
    assert list_outdated(exported_project) == []


def test_parquet_export_retains_files_of_only_previous_revision(exported_project, target):
    first_files = target.list_files()
    exported_project.run_command("rollback")
    assert first_files < target.list_files()
    export_project(configure_export(exported_project, target, ["offers"]))
    assert first_files & target.list_files() == {"manifest.json"}


def test_store_holds_no_export_password(project, postgres_target):
    configure_export(project, postgres_target).run_partition("2025-03-12")
    assert PASSWORD not in project.run_command("export").output
    assert project.find_files_containing(PASSWORD) == set()
