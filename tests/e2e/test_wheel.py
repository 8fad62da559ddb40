"""The built wheel, running the embedded demo in an empty directory, and its component in a new `dg` project."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.helpers.data import generate_interactions
from tests.helpers.environment import REPOSITORY_ROOT
from tests.helpers.host_project import create_model, read_example
from tests.helpers.project import CliProject

pytestmark = pytest.mark.long_running

DG_PROJECT_SETTINGS = """
[project]
name = "company"
version = "1.0"

[tool.dg]
directory_type = "project"

[tool.dg.project]
root_module = "company"
"""
DG_DEFINITIONS = """
from pathlib import Path

import dagster as dg

defs = dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
"""


@dataclass(frozen=True)
class DemoRun:
    working_directory: Path
    install_directory: Path
    original_modification_times: dict[Path, int]
    stderr: str


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


@pytest.fixture(scope="module")
def install_directory(tmp_path_factory):
    """A directory in which the wheel is installed without its dependencies."""
    source_directory = tmp_path_factory.mktemp("wheel") / "source"
    target_directory = tmp_path_factory.mktemp("site_packages")
    ignored_files = shutil.ignore_patterns(".*", "ncf_store", "build", "*.egg-info")
    shutil.copytree(REPOSITORY_ROOT, source_directory, ignore=ignored_files)
    options = ["--quiet", "--no-deps", "--target", target_directory]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source_directory], check=True)
    return target_directory


def run_script(install_directory, arguments, working_directory, variables):
    # `-S` disables the editable install, which could otherwise supply a file that the wheel lacks.
    command = [sys.executable, "-S", "-B", *arguments]
    python_path = [install_directory, sysconfig.get_path("purelib"), working_directory / "src"]
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(map(str, python_path))}
    process = subprocess.run(command, cwd=working_directory, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process


@pytest.fixture(scope="module")
def demo_run(install_directory, tmp_path_factory):
    working_directory = tmp_path_factory.mktemp("empty")
    modification_times = read_modification_times(install_directory)
    process = run_script(install_directory, [install_directory / "bin/ncf", "run"], working_directory, {})
    return DemoRun(working_directory, install_directory, modification_times, process.stderr)


def test_run_without_config_publishes_demo_in_working_directory(demo_run):
    assert "ncf.toml" in demo_run.stderr
    assert CliProject(demo_run.working_directory).champion == "2017-12-31.1"


def test_demo_emits_no_python_warning(demo_run):
    assert "Warning" not in demo_run.stderr


def test_demo_leaves_installed_files_unchanged(demo_run):
    assert read_modification_times(demo_run.install_directory) == demo_run.original_modification_times


@pytest.fixture(scope="module")
def dg_project(create_project):
    """An empty `dg` project, with the config and the history of the model `brand_a`."""
    directory = create_project().write_history(generate_interactions()).directory
    (directory / "pyproject.toml").write_text(DG_PROJECT_SETTINGS)
    (directory / "src/company/defs").mkdir(parents=True)
    (directory / "src/company/__init__.py").touch()
    (directory / "src/company/defs/__init__.py").touch()
    (directory / "src/company/definitions.py").write_text(DG_DEFINITIONS)
    (directory / "dagster_home").mkdir()
    shutil.copy(REPOSITORY_ROOT / "dagster_home/dagster.yaml", directory / "dagster_home")
    return create_model(directory, "brand_a")


def run_dg(install_directory, project, arguments):
    variables = {"DAGSTER_HOME": str(project.directory / "dagster_home")}
    script = Path(sysconfig.get_path("scripts")) / "dg"
    return run_script(install_directory, [script, *arguments], project.directory, variables)


def test_dg_lists_component(install_directory, dg_project):
    components = json.loads(run_dg(install_directory, dg_project, ["list", "components", "--json"]).stdout)
    assert "ncf_pipeline.NCFComponent" in [component["key"] for component in components["items"]]


def test_dg_commands_of_guide_scaffold_component_and_publish_partition(install_directory, dg_project):
    for command in read_example("dg scaffold").splitlines():
        _, *arguments = shlex.split(command)
        run_dg(install_directory, dg_project, arguments)
    assert dg_project.champion == "2025-03-10.1"
