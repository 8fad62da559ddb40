"""A source with a history and exclusions in subdirectories, for tests that make each of its reads fail."""

import io
import zipfile

from tests.helpers.data import generate_interactions
from tests.helpers.project import CliProject


def build_source_files() -> dict[str, bytes]:
    """Return the content of each file, by its path under `history/` or `exclusions/`."""
    history = generate_interactions()
    parquet_buffer = io.BytesIO()
    history[:3000].write_parquet(parquet_buffer)
    archive_buffer = io.BytesIO()
    with zipfile.ZipFile(archive_buffer, "w") as archive:
        archive.writestr("b.csv", "customer_id\ncust-0000002\n")
    return {
        "history/a/a.parquet": parquet_buffer.getvalue(),
        "history/b/b.jsonl": history[3000:].write_ndjson().encode(),
        "exclusions/a/a.csv": b"customer_id\ncust-0000001\n",
        "exclusions/b/b.zip": archive_buffer.getvalue(),
    }


def assert_run_fails_with_cause(published_project: CliProject, expected_cause: str) -> None:
    """Assert that the next run reports `expected_cause`, and that the champion stays."""
    stderr = published_project.run_partition("2025-03-11", expected_exit_code=1).stderr
    assert expected_cause in stderr
    assert "corrupt" not in stderr
    assert published_project.statuses == {"2025-03-10.1": "champion"}
