"""The libraries that a new process imports, and the settings that those imports leave unchanged."""

import os
import subprocess
import sys

import pytest

from tests.helpers.environment import REPOSITORY_ROOT

SLOW_IMPORTS = {"torch", "dagster", "pandas", "pyarrow", "great_expectations"}
# A GPU machine needs only PyTorch, NumPy, Numba, PyArrow and pytest.
UNAVAILABLE_ON_GPU_MACHINE = ["dagster", "duckdb", "polars", "pydantic", "pandas", "safetensors", "implicit", "shap"]
GPU_MACHINE_MODULES = ["benchmarks.speed.training", "benchmarks.speed.devices", "tests.gpu.test_gpu"]


def list_model_modules():
    paths = (REPOSITORY_ROOT / "ncf_pipeline/model").rglob("[!_]*.py")
    return [".".join(path.relative_to(REPOSITORY_ROOT).with_suffix("").parts) for path in paths]


@pytest.mark.parametrize("arguments", [["versions"], ["sql", "SELECT 1"]], ids=" ".join)
def test_read_only_command_imports_no_slow_library(shared_project, arguments):
    options = ["-X", "importtime", "-m", "ncf_pipeline", *arguments, "--config", shared_project.config_path]
    process = subprocess.run([sys.executable, *options], capture_output=True, text=True, check=True)
    # Each line of the import log ends with "| module name".
    imported_modules = {line.rpartition("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "ncf_pipeline" in imported_modules
    assert imported_modules & SLOW_IMPORTS == set()


def test_importing_every_module_changes_no_global_setting(tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "OMP_", "GOMP_"))
    }
    environment["PYTHONPATH"] = str(REPOSITORY_ROOT)
    command = [sys.executable, "-m", "tests.e2e.drivers.global_settings"]
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.split() == []


def test_model_and_gpu_checks_import_without_pipeline_libraries():
    # A value of None in `sys.modules` makes the import of that name fail.
    statements = ["import sys", f"sys.modules.update(dict.fromkeys({UNAVAILABLE_ON_GPU_MACHINE}))"]
    statements += [f"import {module}" for module in [*list_model_modules(), *GPU_MACHINE_MODULES]]
    command = [sys.executable, "-c", "\n".join(statements)]
    process = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
