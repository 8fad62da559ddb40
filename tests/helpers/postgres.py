"""A real PostgreSQL server on loopback."""

import glob
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from adbc_driver_postgresql import dbapi

from tests.helpers.environment import LOOPBACK_HOST, require_dependency

PASSWORD = "hunter2secret"


def build_postgres_uri(port, password=PASSWORD, user="ncf", database="postgres"):
    return f"postgresql://{user}:{password}@{LOOPBACK_HOST}:{port}/{database}"


def execute_statements(uri, *statements):
    with dbapi.connect(uri, autocommit=True) as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)


@contextmanager
def start_postgres(port, authentication_method="scram-sha-256"):
    initdb_path = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    program_directory = Path(require_dependency(initdb_path, "a PostgreSQL server")).parent
    user = "postgres" if os.geteuid() == 0 else None  # The server does not run as root.
    with TemporaryDirectory() as directory:
        os.chmod(directory, 0o777)
        Path(directory, "password").write_text(PASSWORD)

        def run_program(name, *arguments):
            command = [program_directory / name, "-D", f"{directory}/data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, capture_output=True)

        run_program("initdb", "-U", "ncf", "-A", authentication_method, f"--pwfile={directory}/password", "--no-sync")
        server_options = f"-p {port} -h {LOOPBACK_HOST} -k {directory} -c timezone=Asia/Tokyo"
        run_program("pg_ctl", "start", "-l", f"{directory}/log", "-o", server_options)
        try:
            yield
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")
