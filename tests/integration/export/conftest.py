"""One server of each kind and one built store, which the export tests share."""

import uuid

import pytest
from adbc_driver_postgresql import dbapi
from pyarrow.fs import LocalFileSystem

from tests.helpers.environment import find_free_port
from tests.helpers.exports import ParquetClient, PostgresClient
from tests.helpers.patches import use_fast_runs
from tests.helpers.postgres import build_postgres_uri, execute_statements, start_postgres
from tests.helpers.s3 import SECRET_KEY, start_s3


@pytest.fixture(scope="session")
def postgres_port():
    port = find_free_port()
    with start_postgres(port):
        execute_statements(build_postgres_uri(port), "ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()")
        yield port


@pytest.fixture(scope="session")
def postgres_connection(postgres_port):
    with dbapi.connect(build_postgres_uri(postgres_port), autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    with start_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def postgres_target(postgres_port, postgres_connection):
    return PostgresClient(postgres_port, postgres_connection)


@pytest.fixture
def directory_target(tmp_path):
    path = str(tmp_path / "exported [é]")
    return ParquetClient(LocalFileSystem(), path, path)


@pytest.fixture
def s3_target(s3_server):
    prefix = f"my exports/{uuid.uuid4().hex}"
    return ParquetClient(s3_server.filesystem, f"bucket/{prefix}", s3_server.build_uri(prefix, SECRET_KEY))


@pytest.fixture(scope="session")
def shared_two_version_project(shared_project, create_project):
    project = create_project(shared_project)
    with use_fast_runs():
        project.run_partition("2025-03-11")
    return project


@pytest.fixture
def project(shared_two_version_project, tmp_path):
    """A project at revision 2, whose champion is its second version. It has no export."""
    return shared_two_version_project.copy_project(tmp_path / "project")
