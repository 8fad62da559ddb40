"""A project directory that a test operates as a user does: through `ncf.toml`, the commands and the warehouse."""

import copy
import io
import json
import shutil
import subprocess
import sys
from collections.abc import Iterable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import duckdb
import polars as pl

from benchmarks.project import write_config
from ncf_pipeline.cli.main import main

NCF_COMMAND = [sys.executable, "-m", "ncf_pipeline"]
FAST_MODEL_CONFIG = {"architecture": "dot", "embedding_dim": 8, "max_epochs": 2}
# One dimension cannot represent the generated preference clusters.
WEAK_MODEL_CONFIG = {"embedding_dim": 1, "max_epochs": 1}
# Training diverges with this config, so the health check rejects the version.
DIVERGENT_MODEL_CONFIG = {"learning_rate": 1e6}


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


class OfferScore(NamedTuple):
    """A row of the `offer_scores` table."""

    customer_id: str
    offer_id: str
    rank: int
    score: float
    source: str


class CliProject:
    """Create `directory`, with an `ncf.toml` that reads `history.parquet` and trains `FAST_MODEL_CONFIG`.

    The methods that write an input return the project, so that calls can be chained.
    """

    def __init__(self, directory: Path, config_name: str = "ncf.toml", store_name: str | None = None) -> None:
        self.directory = directory
        self.config_path = directory / config_name
        self.store_directory = directory / (store_name or "ncf_store")
        self.warehouse_path = self.store_directory / "warehouse.duckdb"
        self.registry_path = self.store_directory / "ledger.json"
        self.sections: dict[str, dict[str, Any]] = {}
        directory.mkdir(parents=True, exist_ok=True)
        self.update_config(
            source={"uri": "history.parquet"}, schedule={"start_date": "2025-01-01"}, model=FAST_MODEL_CONFIG
        )
        if store_name:
            self.update_config(store={"path": store_name})

    def copy_project(self, directory: Path) -> CliProject:
        """Copy the inputs, the config and the store. The copy's first command updates the warehouse's paths."""
        shutil.copytree(self.directory, directory)
        return CliProject(directory).replace_config(self.sections)

    # Inputs

    def replace_config(self, sections: dict[str, dict[str, Any]]) -> Self:
        self.sections = copy.deepcopy(sections)
        return self.update_config()

    def update_config(self, **sections: dict[str, Any]) -> Self:
        """Merge `sections` into `ncf.toml`. A value of None removes its key, which restores the default."""
        for name, settings in sections.items():
            merged_settings = self.sections.get(name, {}) | settings
            self.sections[name] = {key: value for key, value in merged_settings.items() if value is not None}
        write_config(self.config_path, self.sections)
        return self

    def write_history(self, history: pl.DataFrame) -> Self:
        history.write_parquet(self.directory / "history.parquet")
        return self

    def write_reference_table(self, config_key: str, csv_text: str) -> Self:
        """Write a CSV file, and set `source.{config_key}` ("offers" or "exclusions") to it."""
        file_name = f"{config_key}.csv"
        (self.directory / file_name).write_text(csv_text, encoding="utf-8")
        return self.update_config(source={config_key: file_name})

    # Commands

    def run_command(self, *arguments: Any, expected_exit_code: int | None = 0) -> CommandResult:
        """Run `ncf` in this process, and assert its exit code unless `expected_exit_code` is None."""
        stdout = io.StringIO()
        stderr = io.StringIO()
        with redirect_stdout(stdout), redirect_stderr(stderr):
            exit_code = main([*map(str, arguments), "--config", str(self.config_path)])
        result = CommandResult(exit_code, stdout.getvalue(), stderr.getvalue())
        assert expected_exit_code in (result.exit_code, None), result.output
        return result

    def run_pipeline(self, *arguments: Any, expected_exit_code: int | None = 0) -> CommandResult:
        """Run `ncf run`. Without `arguments`, it builds the partition of the latest event."""
        return self.run_command("run", *arguments, expected_exit_code=expected_exit_code)

    def run_partition(self, date: str, expected_exit_code: int | None = 0) -> CommandResult:
        """Run the partition that contains the ISO `date`."""
        return self.run_pipeline("--date", date, expected_exit_code=expected_exit_code)

    def run_partitions(self, first_date: str, last_date: str, expected_exit_code: int | None = 0) -> CommandResult:
        return self.run_pipeline("--date", first_date, "--to", last_date, expected_exit_code=expected_exit_code)

    def start_process(self, *arguments: Any, **popen_options: Any) -> subprocess.Popen[str]:
        """Start `ncf` in a new process. Its output is piped unless `popen_options` redirect it."""
        default_options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [*NCF_COMMAND, *map(str, arguments), "--config", self.config_path]
        return subprocess.Popen(command, **(default_options | popen_options))

    def score_pairs(self, pairs: Iterable[tuple[str, str]], *options: str) -> pl.DataFrame:
        """Return the output of `ncf score` for `pairs` of (customer id, offer id)."""
        input_path = self.directory / "pairs.parquet"
        output_path = self.directory / "scores.parquet"
        pl.DataFrame(list(pairs), schema=["customer_id", "offer_id"], orient="row").write_parquet(input_path)
        self.run_command("score", input_path, "--out", output_path, *options)
        return pl.read_parquet(output_path)

    def explain_pair(self, customer_id: str, offer_id: str, *options: str) -> dict[str, Any]:
        """Return the JSON output of `ncf explain`."""
        return json.loads(self.run_command("explain", customer_id, offer_id, "--format", "json", *options).stdout)

    # The warehouse

    def connect_warehouse(self) -> duckdb.DuckDBPyConnection:
        """Open the warehouse with plain DuckDB, as an analyst does. Its catalog name is `published`."""
        connection = duckdb.connect()
        connection.execute(f"ATTACH '{self.warehouse_path}' AS published (READ_ONLY)")
        connection.execute("USE published")
        connection.execute("SET TimeZone = 'UTC'")
        return connection

    def fetch_rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        with self.connect_warehouse() as connection:
            return connection.execute(query, parameters).fetchall()

    def fetch_column(self, query: str, *parameters: Any) -> list[Any]:
        """Return the values of a `query` that selects one column."""
        return [value for (value,) in self.fetch_rows(query, *parameters)]

    def fetch_value(self, query: str, *parameters: Any) -> Any:
        """Return the value of a `query` that selects one column and one row."""
        (value,) = self.fetch_column(query, *parameters)
        return value

    @property
    def champion(self) -> str | None:
        return self.fetch_value("SELECT max(version) FROM model_versions WHERE status = 'champion'")

    @property
    def statuses(self) -> dict[str, str]:
        """The status of each version."""
        return dict(self.fetch_rows("SELECT version, status FROM model_versions"))

    def get_scores(self) -> list[OfferScore]:
        query = "SELECT customer_id, offer_id, rank, score, source FROM offer_scores ORDER BY customer_id, rank"
        return [OfferScore(*row) for row in self.fetch_rows(query)]

    def get_row_counts(self) -> dict[str, int]:
        """Return the latest version's count of source rows for each reason."""
        query = "SELECT reason, rows FROM row_counts WHERE version = (SELECT max(version) FROM row_counts)"
        return dict(self.fetch_rows(query))

    # The store's files

    def get_version_directory(self, version: str | None = None) -> Path:
        """Return the directory of `version`, or of the champion."""
        return self.store_directory / "versions" / (version or self.champion)

    def read_manifest(self, version: str | None = None) -> dict[str, Any]:
        """Return the manifest of `version`, or of the champion."""
        return json.loads((self.get_version_directory(version) / "manifest.json").read_text())

    def read_version_record(self, version: str) -> dict[str, Any]:
        """Return the entry of `version` in `ledger.json`."""
        registry = json.loads(self.registry_path.read_text())
        (record,) = [record for record in registry["entries"] if record["version"] == version]
        return record

    def read_store_files(self, subdirectory: str = "") -> dict[Path, bytes]:
        paths = (self.store_directory / subdirectory).rglob("*")
        return {path: path.read_bytes() for path in paths if path.is_file()}

    def find_files_containing(self, text: str, subdirectory: str = "") -> set[str]:
        """Return the names of the store's files that contain `text`, in their raw bytes or their decoded rows."""
        file_names = set()
        for path, content in self.read_store_files(subdirectory).items():
            if text.encode() in content or text in self._decode_rows(path):
                file_names.add(path.name)
        return file_names

    def _decode_rows(self, path: Path) -> str:
        """Return the rows of a Parquet file or of the warehouse as text, or "" for any other file."""
        if path.suffix == ".parquet":
            return pl.read_parquet(path, glob=False).write_json()
        if path.suffix != ".duckdb":
            return ""
        with self.connect_warehouse() as connection:
            tables = connection.execute("SELECT table_name FROM duckdb_tables()").fetchall()
            rows = [connection.execute(f"SELECT t::VARCHAR FROM {table} AS t").fetchall() for (table,) in tables]
        return str(rows)
