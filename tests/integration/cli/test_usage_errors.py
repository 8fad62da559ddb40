"""An invalid config or command line gets an exit code and a one-line error, and changes nothing."""

import pytest

from tests.helpers.data import generate_interactions

# Each case is the config's sections, the exit code, and the setting or value that the error must name.
INVALID_CONFIGS = [
    pytest.param({"source": {"uri": "absent.csv"}}, 1, "absent.csv", id="missing file"),
    pytest.param({"source": {"columns": {"offer_id": "coupon"}}}, 2, "coupon", id="missing column"),
    pytest.param({"model": {"embeding_dim": 4}}, 2, "model.embedding_dim", id="misspelled key"),
    pytest.param({"model": {"top_k": 4}}, 2, "scoring.top_k", id="key in wrong section"),
    pytest.param({"scoring": {"top_k": 0}}, 2, "scoring.top_k", id="value out of range"),
    pytest.param({"schedule": {"cadence": "2d"}}, 2, "schedule.cadence", id="unknown choice"),
    pytest.param({"source": {"uri": "${UNSET_VARIABLE}"}}, 2, "UNSET_VARIABLE", id="unset variable"),
]
INVALID_ARGUMENTS = [
    ("run", "--date", "2999-01-01"),
    ("run", "--to", "2025-03-01"),
    ("run", "--date", "2025-03-05", "--to", "2025-03-01"),
    ("promote", "../x"),
    ("sql", "DROP TABLE offer_scores"),
    ("sql", "COPY offer_scores TO 'x.csv'"),
    ("sql", "SELECT nonsense"),
    ("init", "history.parquet"),
]


@pytest.mark.parametrize(("sections", "exit_code", "expected_name"), INVALID_CONFIGS)
def test_run_with_invalid_config_names_cause_and_creates_no_store(project, sections, exit_code, expected_name):
    project.write_history(generate_interactions()).update_config(**sections)
    result = project.run_pipeline(expected_exit_code=exit_code)
    *_, error_line = result.stderr.splitlines()
    assert error_line.startswith("ncf: ")
    assert expected_name in error_line
    assert not project.store_directory.exists()


@pytest.mark.parametrize(("sections", "exit_code", "expected_name"), INVALID_CONFIGS)
def test_run_with_invalid_config_leaves_existing_store_unchanged(published_project, sections, exit_code, expected_name):
    original_files = published_project.read_store_files()
    result = published_project.update_config(**sections).run_pipeline(expected_exit_code=exit_code)
    assert expected_name in result.stderr
    assert published_project.read_store_files() == original_files


@pytest.mark.parametrize("arguments", INVALID_ARGUMENTS, ids=" ".join)
def test_command_with_invalid_arguments_exits_2_with_one_line(published_project, monkeypatch, arguments):
    monkeypatch.chdir(published_project.directory)
    result = published_project.run_command(*arguments, expected_exit_code=2)
    assert result.stderr.count("\n") == 1
