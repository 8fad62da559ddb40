"""A failure in any listing or read of a local directory. `test_s3.py` has the same test for S3."""

import errno
import os
from pathlib import Path

import pytest
from pyarrow.fs import LocalFileSystem

from ncf_pipeline.errors import TransientError
from ncf_pipeline.ingestion.readers import listing, parquet
from tests.helpers.ingestion import ingest_source
from tests.helpers.read_failures import assert_run_fails_with_cause, build_source_files


class FailureInjector:
    """Counts the calls on paths under `directory`, and fails the one at `failing_call_index` with `error_number`."""

    def __init__(self, directory):
        self.directory = directory
        self.call_count = 0
        self.failing_call_index = None
        self.error_number = errno.EACCES

    def record_call(self, path):
        if not str(path).startswith(str(self.directory)):
            return
        self.call_count += 1
        if self.call_count - 1 == self.failing_call_index:
            raise OSError(self.error_number, os.strerror(self.error_number), str(path))


@pytest.fixture
def injector(published_project, monkeypatch):
    """Point `published_project` at a directory whose listings and reads pass through the injector."""
    injector = FailureInjector(published_project.directory / "export")
    for name, content in build_source_files().items():
        path = injector.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    published_project.update_config(source={"uri": "export/history", "exclusions": "export/exclusions"})
    original_scandir = os.scandir

    def scan_directory(path):
        injector.record_call(path)
        return original_scandir(path)

    class FailingFileSystem(LocalFileSystem):
        def get_file_info(self, path):
            injector.record_call(path)
            return super().get_file_info(path)

        def open_input_file(self, path):
            injector.record_call(path)
            return super().open_input_file(path)

    monkeypatch.setattr(os, "scandir", scan_directory)
    monkeypatch.setattr(listing, "LocalFileSystem", FailingFileSystem)
    return injector


def test_run_with_failure_in_each_call_fails_and_keeps_champion(published_project, injector):
    assert len(ingest_source(published_project).tables["exclusions"]) == 2
    call_count = injector.call_count
    # Two status calls, six directories, and the three files that DuckDB does not open itself.
    assert call_count == 11
    for call_index in range(call_count):
        injector.call_count = 0
        injector.failing_call_index = call_index
        assert_run_fails_with_cause(published_project, "Permission denied")


@pytest.mark.parametrize("function_name", ["_read_schema", "_build_fragment"])
def test_run_with_parquet_file_removed_after_listing_fails(published_project, injector, monkeypatch, function_name):
    original_function = getattr(parquet, function_name)

    def remove_file_and_call(*arguments):
        (injector.directory / "history/a/a.parquet").unlink()
        return original_function(*arguments)

    monkeypatch.setattr(parquet, function_name, remove_file_and_call)
    assert_run_fails_with_cause(published_project, "a.parquet")


def test_read_with_io_error_raises_transient_error(published_project, injector):
    injector.failing_call_index = 1
    injector.error_number = errno.EIO
    with pytest.raises(TransientError, match=os.strerror(errno.EIO)):
        ingest_source(published_project)


def test_read_with_broken_link_among_exclusions_raises_error(published_project, injector):
    (injector.directory / "exclusions/c").symlink_to(Path("unmounted"))
    with pytest.raises(TransientError, match="exclusions/c"):
        ingest_source(published_project)
