"""Reading from a real S3 server (SeaweedFS) on loopback."""

from dataclasses import replace
from http import HTTPStatus

import pyarrow.parquet as pq
import pytest

from benchmarks.synthetic_data import SyntheticDataset
from ncf_pipeline.errors import PipelineError, TransientError
from tests.helpers.data import generate_interactions
from tests.helpers.environment import LOOPBACK_HOST
from tests.helpers.ingestion import assert_same_scores, ingest_source
from tests.helpers.read_failures import assert_run_fails_with_cause, build_source_files
from tests.helpers.s3 import SECRET_KEY, start_s3
from tests.helpers.s3_proxy import start_failing_proxy
from tests.helpers.tables import write_delta_table, write_iceberg_table

WRONG_SECRET_KEY = "wr0ng"


def upload_history(filesystem):
    """Write the default history as one Parquet file and one JSON Lines file, which the stream compresses."""
    history = generate_interactions()
    split_index = len(history) // 2
    pq.write_table(history[:split_index].to_arrow(), "bucket/history/part=1/a.parquet", filesystem=filesystem)
    with filesystem.open_output_stream("bucket/history/part=2/b.jsonl.gz") as stream:
        stream.write(history[split_index:].write_ndjson().encode())


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    """A server whose bucket has the default history under `history/`."""
    with start_s3(tmp_path_factory.mktemp("s3")) as server:
        upload_history(server.filesystem)
        yield server


@pytest.mark.persistent_instance
def test_run_on_s3_matches_local_file_without_storing_secret_key(shared_project, project, s3_server):
    output = assert_same_scores(shared_project, project, uri=s3_server.build_uri("history", SECRET_KEY))
    assert SECRET_KEY not in output
    assert project.find_files_containing(SECRET_KEY) == set()


def test_run_on_absent_prefix_fails_naming_uri_setting(project, s3_server):
    project.update_config(source={"uri": s3_server.build_uri("absent")})
    stderr = project.run_partition("2025-03-11", expected_exit_code=1).stderr
    assert "s3://bucket/absent" in stderr
    assert "source.uri" in stderr


def test_run_with_wrong_secret_key_fails_without_printing_it(project, s3_server):
    project.update_config(source={"uri": s3_server.build_uri("history", WRONG_SECRET_KEY)})
    stderr = project.run_partition("2025-03-11", expected_exit_code=1).stderr
    assert "s3://bucket/history" in stderr
    assert "ACCESS_DENIED" in stderr
    assert WRONG_SECRET_KEY not in stderr


@pytest.fixture
def proxy(s3_server):
    with start_failing_proxy(s3_server.port) as proxy:
        yield proxy


def test_read_with_special_characters_in_uri_reads_every_row(project, s3_server):
    path = "my exports/é [1]#/a b.parquet"
    pq.write_table(generate_interactions().to_arrow(), f"bucket/{path}", filesystem=s3_server.filesystem)
    assert len(ingest_source(project, uri=s3_server.build_uri("my exports/é [1]#")).tables["history"]) == 6000


def test_run_with_failure_in_each_request_fails_and_keeps_champion(published_project, s3_server, proxy):
    for name, content in build_source_files().items():
        with s3_server.filesystem.open_output_stream(f"bucket/export/{name}") as stream:
            stream.write(content)
    build_uri = replace(s3_server, port=proxy.server_port).build_uri
    result = ingest_source(
        published_project, uri=build_uri("export/history"), exclusions=build_uri("export/exclusions")
    )
    assert len(result.tables["exclusions"]) == 2
    # DuckDB repeats some requests, and how often varies between runs.
    for failing_request in sorted(set(proxy.requests)):
        proxy.should_fail = failing_request.__eq__
        # The AWS SDK loses the error code if the error's body is longer than the requested range.
        assert_run_fails_with_cause(published_project, "AWS Error")


def test_read_with_unavailable_listing_raises_transient_error(project, s3_server, proxy):
    proxy.failure_status = HTTPStatus.SERVICE_UNAVAILABLE
    proxy.should_fail = lambda request: "list-type" in request
    with pytest.raises(TransientError, match="SERVICE_UNAVAILABLE"):
        ingest_source(project, uri=replace(s3_server, port=proxy.server_port).build_uri("history"))


@pytest.fixture(scope="module")
def s3_tables(s3_server, tmp_path_factory):
    """Write the default history to `delta table/` and `iceberg/`."""
    directory = tmp_path_factory.mktemp("delta")
    write_delta_table(generate_interactions(), directory)
    for path in directory.rglob("*.*"):
        with s3_server.filesystem.open_output_stream(f"bucket/delta table/{path.relative_to(directory)}") as stream:
            stream.write(path.read_bytes())
    properties = {"s3.endpoint": f"http://{LOOPBACK_HOST}:{s3_server.port}", "s3.region": "us-east-1"}
    write_iceberg_table(generate_interactions(), "s3://bucket/iceberg", **properties)


@pytest.mark.parametrize("path", ["delta table", "iceberg"])
def test_read_of_table_has_its_current_rows(project, s3_server, s3_tables, path):
    assert len(ingest_source(project, uri=s3_server.build_uri(path, SECRET_KEY)).tables["history"]) == 6000


@pytest.mark.parametrize(
    ("path", "suffix", "status", "expected_error"),
    [
        ("delta table", ".json", HTTPStatus.FORBIDDEN, PipelineError),
        ("delta table", ".parquet", HTTPStatus.FORBIDDEN, PipelineError),
        ("delta table", ".parquet", HTTPStatus.SERVICE_UNAVAILABLE, TransientError),
        ("iceberg", ".json", HTTPStatus.FORBIDDEN, PipelineError),
        ("iceberg", ".avro", HTTPStatus.FORBIDDEN, PipelineError),
        ("iceberg", ".parquet", HTTPStatus.FORBIDDEN, PipelineError),
    ],
)
def test_read_of_table_with_failing_file_raises_its_cause(
    project, s3_server, s3_tables, proxy, path, suffix, status, expected_error
):
    proxy.failure_status = status
    proxy.should_fail = lambda request: request.endswith(suffix)
    with pytest.raises(PipelineError, match=f"none of its rows.*({status.value}|ACCESS_DENIED)") as error:
        ingest_source(project, uri=replace(s3_server, port=proxy.server_port).build_uri(path))
    assert error.type is expected_error


def test_init_on_parquet_with_many_row_groups_counts_every_row(project, s3_server):
    # DuckDB reads the row groups on several threads at once.
    history = SyntheticDataset(10_000, 2000).generate_responses(400_000)
    pq.write_table(history, "bucket/large.parquet", filesystem=s3_server.filesystem, row_group_size=1000)
    project.config_path.unlink()
    assert "400,000" in project.run_command("init", s3_server.build_uri("large.parquet")).stdout
