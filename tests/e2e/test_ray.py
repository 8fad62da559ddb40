"""Scoring on a Ray cluster."""

import os
import subprocess
import sys

import pytest

from tests.helpers.data import generate_interactions
from tests.helpers.environment import REPOSITORY_ROOT
from tests.helpers.project import CliProject

pytestmark = pytest.mark.long_running

# Ray sends no usage statistics, and binds to loopback.
RAY_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def test_scoring_on_two_nodes_with_killed_worker_matches_local_tables(tmp_path):
    local_project = CliProject(tmp_path / "local").update_config(scoring={"compute_shap": True})
    local_project.write_history(generate_interactions(20_000, customer_count=1500, offer_count=1000))
    ray_project = local_project.copy_project(tmp_path / "ray")
    ray_project.update_config(scoring={"ray_address": "${RAY_TEST_ADDRESS}"})
    marker_directory = tmp_path / "markers"
    marker_directory.mkdir()

    local_project.run_pipeline()
    command = [sys.executable, "-m", "tests.e2e.drivers.ray_cluster", ray_project.config_path, marker_directory]
    subprocess.run(command, env=os.environ | RAY_ENVIRONMENT, cwd=REPOSITORY_ROOT, check=True, timeout=300)

    assert len(list(marker_directory.glob("node-*"))) == 2
    assert (marker_directory / "killed").exists()
    for table in ("offer_scores", "offer_audiences", "shap_values"):
        assert ray_project.fetch_rows(f"FROM {table}") == local_project.fetch_rows(f"FROM {table}")
