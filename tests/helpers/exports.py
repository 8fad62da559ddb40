"""Export targets as a user accesses them, without the pipeline's code."""

import json
import signal
import subprocess
import sys
import uuid

import polars as pl
import pyarrow.parquet as pq
from adbc_driver_postgresql import dbapi
from polars.testing import assert_frame_equal
from pyarrow.fs import FileSelector

from ncf_pipeline.config.loading import load_config
from ncf_pipeline.export.updates import update_export
from tests.helpers.environment import REPOSITORY_ROOT
from tests.helpers.postgres import build_postgres_uri

EXPORT_NAME = "bi"
FIRST_VERSION = "2025-03-10.1"
SECOND_VERSION = "2025-03-11.1"
CUSTOMER_ID = "cust-0000011"
# Most tests export only these, which have one table of each scope.
SAMPLE_TABLES = ["offer_scores", "customer_embeddings", "model_metrics", "revisions"]


def configure_export(project, target, tables=SAMPLE_TABLES):
    """Point the export `EXPORT_NAME` of `project` at `target`. With `tables` None, it has the default tables."""
    settings = target.settings | {"tables": tables} if tables else target.settings
    return project.update_config(exports={EXPORT_NAME: settings})


def export_project(project):
    return update_export(load_config(project.config_path), EXPORT_NAME)


def read_revision(target):
    return target.read_table("revisions")["revision"].max()


def assert_matches_warehouse(target, project, table_names=SAMPLE_TABLES):
    """Assert that `target` has exactly these tables, with the column types and the rows of the warehouse's."""
    assert target.list_tables() == set(table_names)
    with project.connect_warehouse() as connection:
        for name in table_names:
            assert_frame_equal(target.read_table(name), connection.table(name).pl(), check_row_order=False)


class ParquetClient:
    """A Parquet export at `uri`, which is `path` in `filesystem`."""

    unreserved_name = "offer_scores.parquet"
    reserved_name = "manifest.json"

    def __init__(self, filesystem, path, uri):
        self.filesystem = filesystem
        self.path = path
        self.settings = {"uri": uri}

    def read_manifest(self):
        return json.loads(self.read_file("manifest.json"))

    def read_file(self, name):
        with self.filesystem.open_input_stream(f"{self.path}/{name}") as stream:
            return stream.read()

    def write_file(self, name, content):
        self.filesystem.create_dir(self.path)
        with self.filesystem.open_output_stream(f"{self.path}/{name}") as stream:
            stream.write(content)

    def list_files(self):
        return {entry.base_name for entry in self.filesystem.get_file_info(FileSelector(self.path))}

    def list_tables(self):
        return set(self.read_manifest()["tables"])

    def read_table(self, name):
        return self._read_parquet(self.get_storage_id(name))

    def get_storage_id(self, name):
        """Return a value that changes when the table `name` is written again."""
        return self.read_manifest()["tables"][name]["file"]

    def find_copies(self, text):
        """Return the names of the files that contain `text`."""
        return {name for name in self.list_files() if text in self._decode_file(name)}

    def delete_table(self, name):
        self.filesystem.delete_file(f"{self.path}/{self.get_storage_id(name)}")

    def delete_export(self):
        self.filesystem.delete_dir(self.path)

    def create_user_object(self, name):
        self.write_file(name, b"{}")

    def is_user_object_intact(self, name):
        return self.read_file(name) == b"{}"

    def _read_parquet(self, file_name):
        with self.filesystem.open_input_file(f"{self.path}/{file_name}") as stream:
            return pl.from_arrow(pq.ParquetFile(stream).read())

    def _decode_file(self, name):
        return self._read_parquet(name).write_json() if name.endswith(".parquet") else self.read_file(name).decode()


class PostgresClient:
    """An export in a new schema of the server at `port`. It reads through `connection`, which has autocommit."""

    unreserved_name = "offer_scores_copy"
    reserved_name = "offer_scores"

    def __init__(self, port, connection):
        self.port = port
        self.uri = build_postgres_uri(port)
        self.schema = f"test_{uuid.uuid4().hex}"
        self.settings = {"uri": self.uri, "schema": self.schema}
        self._connection = connection
        self.execute_statements(f"SET search_path = {self.schema}")

    def open_connection(self, user="ncf"):
        """Return a new connection with autocommit, whose default schema is the export's."""
        uri = f"{build_postgres_uri(self.port, user=user)}?options=-c%20search_path%3D{self.schema}"
        return dbapi.connect(uri, autocommit=True)

    def execute_statements(self, *statements):
        with self._connection.cursor() as cursor:
            cursor.executescript(";".join(statements))

    def fetch_frame(self, query):
        return fetch_frame(self._connection, query)

    def fetch_column(self, query):
        return self.fetch_frame(query).to_series().to_list()

    def list_tables(self):
        return set(self.fetch_column("SELECT viewname::text FROM pg_views WHERE schemaname = current_schema()"))

    def read_table(self, name):
        return self.fetch_frame(f"SELECT * FROM {name}")

    def get_storage_id(self, name):
        return self.fetch_column(f"SELECT slot FROM _ncf_export WHERE table_name = '{name}'")

    def find_copies(self, text):
        """Return the names of the tables that contain `text`, in their rows or in the planner's statistics."""
        names = self.fetch_column("SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()")
        queries = [f"SELECT '{name}' FROM {name} AS record WHERE record::text LIKE '%{text}%'" for name in names]
        queries.append(
            "SELECT tablename::text FROM pg_stats "
            f"WHERE schemaname = current_schema() AND concat(most_common_vals, histogram_bounds) LIKE '%{text}%'"
        )
        return set(self.fetch_column(" UNION ".join(queries)))

    def delete_table(self, name):
        self.execute_statements(f"DROP TABLE _ncf_{name}_a CASCADE")

    def delete_export(self):
        self.execute_statements(f"DROP SCHEMA {self.schema} CASCADE")

    def create_user_object(self, name):
        self.execute_statements(
            f"CREATE SCHEMA IF NOT EXISTS {self.schema}", f"CREATE TABLE {name} AS SELECT 7 AS value"
        )

    def is_user_object_intact(self, name):
        return self.read_table(name).to_dicts() == [{"value": 7}]


def fetch_frame(connection, query):
    with connection.cursor() as cursor:
        return pl.from_arrow(cursor.execute(query).fetch_arrow_table())


def run_killed_command(project, *arguments):
    """Run `ncf` in a new process, which is killed in the middle of its export."""
    command = [sys.executable, "-m", "tests.e2e.drivers.killed_export", *arguments, "--config", project.config_path]
    process = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True)
    assert process.returncode == -signal.SIGKILL, process.stderr
