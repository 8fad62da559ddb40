"""A temporary project directory that the benchmarks operate through the `ncf` commands."""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import polars as pl

from ncf_pipeline.cli.main import main
from ncf_pipeline.config.loading import DEMO_CONFIG_PATH

DEMO_DIRECTORY = DEMO_CONFIG_PATH.parent
BLAS_OVERRIDE_VARIABLES = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}
KIB_PER_GIB = 2**20


def format_toml_value(value: Any) -> str:
    """Format `value` as TOML. A dictionary becomes an inline table; other values share JSON's syntax."""
    if isinstance(value, dict):
        entries = [f"{json.dumps(key)} = {format_toml_value(item)}" for key, item in value.items()]
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, Path):
        value = str(value)
    return json.dumps(value, ensure_ascii=False)


def write_config(path: Path, sections: dict[str, dict[str, Any]]) -> None:
    lines = [f"{name} = {format_toml_value(settings)}\n" for name, settings in sections.items()]
    path.write_text("".join(lines), encoding="utf-8")


def restart_without_blas_overrides() -> None:
    """Re-execute this process without the variables that pin OpenBLAS to an old CPU, which slow the baselines."""
    if BLAS_OVERRIDE_VARIABLES.isdisjoint(os.environ):
        return
    environment = {name: value for name, value in os.environ.items() if name not in BLAS_OVERRIDE_VARIABLES}
    os.execve(sys.executable, sys.orig_argv, environment)


@dataclass(frozen=True)
class ProcessUsage:
    """The wall-clock time from a process's start to its exit, and its peak resident memory."""

    seconds: float
    peak_memory_gib: float


class BenchmarkProject:
    """A project directory that is deleted when this object is garbage collected.

    Args:
        history: The interaction history, or the absolute path of a file that contains it.
        sections: The sections of `ncf.toml`.
    """

    def __init__(self, history: pl.DataFrame | Path, **sections: dict[str, Any]) -> None:
        self._temporary_directory = TemporaryDirectory()
        self.directory = Path(self._temporary_directory.name)
        self.config_path = self.directory / "ncf.toml"
        self.store_directory = self.directory / "ncf_store"
        if isinstance(history, pl.DataFrame):
            history_path = self.directory / "history.parquet"
            history.write_parquet(history_path)
        else:
            history_path = history
        self._sections = sections
        self.configure_sections(source={"uri": history_path} | sections.get("source", {}))

    def configure_sections(self, **sections: dict[str, Any]) -> None:
        """Replace whole `sections` of `ncf.toml`."""
        self._sections |= sections
        write_config(self.config_path, self._sections)

    def run_command(self, *arguments: Any) -> None:
        """Run `ncf` in this process. A nonzero exit code raises `RuntimeError` with the command's output."""
        output = io.StringIO()
        with redirect_stdout(output), redirect_stderr(output):
            exit_code = main([*map(str, arguments), "--config", str(self.config_path)])
        if exit_code:
            raise RuntimeError(output.getvalue())

    def time_command(self, *arguments: Any) -> ProcessUsage:
        """Run `ncf` in a new process, and return its duration and peak memory."""
        command = [sys.executable, "-m", "ncf_pipeline", *map(str, arguments)]
        start_time = time.perf_counter()
        process = subprocess.Popen(command, cwd=self.directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        _, wait_status, resource_usage = os.wait4(process.pid, 0)
        if wait_status:
            _, stderr = process.communicate()
            raise RuntimeError(stderr.decode())
        return ProcessUsage(time.perf_counter() - start_time, resource_usage.ru_maxrss / KIB_PER_GIB)

    def fetch_frame(self, query: str) -> pl.DataFrame:
        with duckdb.connect(self.store_directory / "warehouse.duckdb", read_only=True) as connection:
            return connection.sql(query).pl()

    def score_pairs(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Return the output of `ncf score` for `pairs`, which has the columns `customer_id` and `offer_id`."""
        input_path = self.directory / "pairs.parquet"
        output_path = self.directory / "scores.parquet"
        pairs.write_parquet(input_path)
        self.run_command("score", input_path, "--out", output_path)
        return pl.read_parquet(output_path)

    def read_manifest(self, version: str) -> dict[str, Any]:
        return json.loads((self.store_directory / "versions" / version / "manifest.json").read_text())
