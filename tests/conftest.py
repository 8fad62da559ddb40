"""The environment and the fixtures that all tests share.

Fixtures import their dependencies when they run, so that the unit and contract tests start quickly.
"""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.helpers")

from tests.helpers.patches import disable_plots, use_ephemeral_instance  # noqa: E402

PIPELINE_TEST_DIRECTORIES = [Path(__file__).parent / "integration", Path(__file__).parent / "e2e"]

# Several test processes share the CPU cores. These variables are read when NumPy and PyTorch are imported.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# No test may contact another host, or use the developer's own project.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.pop("NCF_CONFIG", None)
os.environ.pop("DAGSTER_HOME", None)


def pytest_collection_modifyitems(items):
    """Start the longest tests first, so that parallel workers finish at about the same time."""
    items.sort(key=lambda test: test.get_closest_marker("long_running") is None)


def _is_pipeline_test(test: pytest.Item) -> bool:
    return any(test.path.is_relative_to(directory) for directory in PIPELINE_TEST_DIRECTORIES)


@pytest.fixture(autouse=True)
def _disable_plots(request, monkeypatch):
    if _is_pipeline_test(request.node) and not request.node.get_closest_marker("plots"):
        disable_plots(monkeypatch)


@pytest.fixture(autouse=True)
def _use_ephemeral_instance(request, monkeypatch):
    if _is_pipeline_test(request.node) and not request.node.get_closest_marker("persistent_instance"):
        use_ephemeral_instance(monkeypatch)


@pytest.fixture
def project(tmp_path):
    """A project with a config, but with no history and no store."""
    from tests.helpers.project import CliProject

    return CliProject(tmp_path)


@pytest.fixture(scope="session")
def shared_project(tmp_path_factory):
    """A project whose champion is 2025-03-10.1, and whose history ends on 2025-03-31.

    Tests must not modify its config, its history or its store.
    """
    from tests.helpers.data import generate_interactions
    from tests.helpers.project import CliProject

    project = CliProject(tmp_path_factory.mktemp("shared_project"))
    project.write_history(generate_interactions())
    project.run_partition("2025-03-10")
    return project


@pytest.fixture
def published_project(shared_project, tmp_path):
    """A copy of `shared_project` that the test may modify."""
    return shared_project.copy_project(tmp_path / "published")


@pytest.fixture(scope="session")
def create_project(tmp_path_factory):
    """A factory for module fixtures. It returns an empty project, or a copy of the project in its argument."""
    from tests.helpers.project import CliProject

    def create_in_temporary_directory(original: CliProject | None = None) -> CliProject:
        directory = tmp_path_factory.mktemp("module") / "project"
        return original.copy_project(directory) if original else CliProject(directory)

    return create_in_temporary_directory
