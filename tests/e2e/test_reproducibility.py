"""A new process publishes the same tables as `shared_project`."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.helpers.data import generate_interactions
from tests.helpers.environment import REPOSITORY_ROOT

COMPARED_TABLES = ["offer_scores", "customer_embeddings", "offer_audiences", "similar_offers", "model_metrics"]


@pytest.fixture(scope="module")
def dagster_cli_run(create_project, tmp_path_factory):
    """A project that `dagster asset materialize` built from the repository's Dagster files, and that command's log."""
    project = create_project().write_history(generate_interactions())
    dagster_home = tmp_path_factory.mktemp("dagster_home")
    shutil.copy(REPOSITORY_ROOT / "dagster_home/dagster.yaml", dagster_home)
    workspace = (REPOSITORY_ROOT / "workspace.yaml").read_text()
    (module_name,) = re.findall(r"python_module: (\S+)", workspace)
    command = [sys.executable, "-m", "dagster", "asset", "materialize"]
    options = ["-m", module_name, "--select", "*", "--partition", "2025-03-10"]
    environment = os.environ | {"NCF_CONFIG": str(project.config_path), "DAGSTER_HOME": str(dagster_home)}
    process = subprocess.run([*command, *options], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return project, process.stderr


@pytest.mark.parametrize("table", COMPARED_TABLES)
def test_dagster_cli_publishes_same_table_as_ncf_run(dagster_cli_run, shared_project, table):
    project, _ = dagster_cli_run
    assert project.fetch_rows(f"FROM {table}") == shared_project.fetch_rows(f"FROM {table}")


def test_dagster_cli_log_contains_no_customer_id(dagster_cli_run):
    _, log = dagster_cli_run
    assert "published_version" in log
    assert "cust-" not in log


def test_run_in_new_process_with_shuffled_rows_gives_same_scores(project, shared_project):
    project.write_history(generate_interactions().sample(fraction=1, shuffle=True, seed=1))
    process = project.start_process("run", "--date", "2025-03-10")
    _, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert project.get_scores() == shared_project.get_scores()
