"""A real S3 server (SeaweedFS) on loopback."""

import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from pyarrow.fs import S3FileSystem

from tests.helpers.environment import LOOPBACK_HOST, find_free_port, is_port_open, require_dependency, wait_until

SECRET_KEY = "hunter2secret"
AWS_ENVIRONMENT = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": SECRET_KEY, "AWS_DEFAULT_REGION": "us-east-1"}


@dataclass(frozen=True)
class S3Server:
    filesystem: S3FileSystem
    port: int

    def build_uri(self, path: str, secret_key: str | None = None) -> str:
        """Return the URI of `path` in the bucket. Without `secret_key`, the credentials come from the environment."""
        credentials = f"dummy:{secret_key}@" if secret_key else ""
        options = f"endpoint_override={LOOPBACK_HOST}:{self.port}&scheme=http&region=us-east-1"
        return f"s3://{credentials}bucket/{path}?{options}"


def build_server_command(data_directory, s3_port):
    executable = require_dependency(shutil.which("weed"), "SeaweedFS (`weed`), as an S3 server")
    command = [executable, "server", f"-dir={data_directory}", f"-ip={LOOPBACK_HOST}", f"-ip.bind={LOOPBACK_HOST}"]
    for service in ("master", "volume", "filer"):
        command += [f"-{service}.port={find_free_port()}", f"-{service}.port.grpc={find_free_port()}"]
    command += ["-s3", f"-s3.port={s3_port}", f"-s3.port.grpc={find_free_port()}", "-s3.port.iceberg=0"]
    return [*command, "-master.volumeSizeLimitMB=16", "-master.telemetry=false", "-master.electionTimeout=1s"]


@contextmanager
def start_s3(data_directory):
    """Yield an `S3Server` with the empty bucket `bucket`, and set its credentials in the environment."""
    port = find_free_port()
    command = build_server_command(data_directory, port)
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name, value in AWS_ENVIRONMENT.items():
            monkeypatch.setenv(name, value)
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=data_directory) as process:
            try:
                wait_until(lambda: is_port_open(port))
                filesystem = S3FileSystem(
                    endpoint_override=f"http://{LOOPBACK_HOST}:{port}", allow_bucket_creation=True
                )
                filesystem.create_dir("bucket")
                yield S3Server(filesystem, port)
            finally:
                process.kill()
