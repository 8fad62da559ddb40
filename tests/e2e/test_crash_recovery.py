"""Commands that receive SIGKILL or cannot write leave a consistent store, which the next command recovers."""

import json
import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest

from ncf_pipeline.errors import translate_disk_full_error
from tests.helpers.environment import REPOSITORY_ROOT

pytestmark = [pytest.mark.long_running, pytest.mark.persistent_instance]

OLD_VERSION = "2025-03-10.1"
NEW_VERSION = "2025-03-11.1"
RUN_ARGUMENTS = ("run", "--date", "2025-03-11")
KILL_POINT_COUNT = 20
ERASED_CUSTOMER_ID = "cust-0000007"


@dataclass(frozen=True)
class ForkResult:
    exit_code: int
    filesystem_call_count: int
    output: str


class FaultInjector:
    """The client of `tests.e2e.drivers.fault_injection`, which documents the faults."""

    def __init__(self, process):
        self._process = process

    def run_command(self, project, *arguments, kill_at_call=None, max_file_bytes=None):
        log_path = project.directory / "command.log"
        request = {
            "arguments": [*arguments, "--config", str(project.config_path)],
            "log_path": str(log_path),
            "kill_at_call": kill_at_call,
            "max_file_bytes": max_file_bytes,
        }
        print(json.dumps(request), file=self._process.stdin, flush=True)
        response = json.loads(self._process.stdout.readline())
        return ForkResult(**response, output=log_path.read_text())


@pytest.fixture(scope="module")
def injector():
    command = [sys.executable, "-m", "tests.e2e.drivers.fault_injection"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=REPOSITORY_ROOT, text=True, **pipes) as process:
        yield FaultInjector(process)


@pytest.fixture(scope="module")
def copy_project(create_project, shared_project):
    """A factory of copies of `shared_project` whose warehouse is current, so that a command does no recovery."""

    def create_recovered_copy():
        project = create_project(shared_project)
        project.run_command("versions")
        return project

    return create_recovered_copy


@pytest.fixture(scope="module")
def uninterrupted_run(injector, copy_project):
    """The scores of each version, and the number of filesystem calls, when the run is not killed."""
    project = copy_project()
    old_scores = project.get_scores()
    result = injector.run_command(project, *RUN_ARGUMENTS)
    new_scores = project.get_scores()
    assert result.exit_code == 0, result.output
    assert new_scores != old_scores
    return {OLD_VERSION: old_scores, NEW_VERSION: new_scores}, result.filesystem_call_count


def assert_consistent_scores(project, expected_scores):
    """Assert that the tables belong to the champion, and that `offer_scores` holds `expected_scores`."""
    for table in ("offer_scores", "offer_embeddings"):
        assert project.fetch_column(f"SELECT DISTINCT version FROM {table}") == [project.champion]
    assert project.get_scores() == expected_scores


def is_disk_full_error(output):
    """Return whether `output` contains the pipeline's message for a full disk, with any location."""
    message = str(translate_disk_full_error(OSError("No space left"), "{location}"))
    return all(part in output for part in message.split("{location}"))


@pytest.mark.parametrize("kill_point", range(KILL_POINT_COUNT))
def test_killed_run_leaves_consistent_champion_and_rerun_completes(
    injector, copy_project, uninterrupted_run, kill_point
):
    """The kill points are evenly spaced from the run's first filesystem call to its last."""
    scores_by_version, call_count = uninterrupted_run
    last_kill_point = KILL_POINT_COUNT - 1
    kill_at_call = 1 + kill_point * (call_count - 1) // last_kill_point
    project = copy_project()

    result = injector.run_command(project, *RUN_ARGUMENTS, kill_at_call=kill_at_call)

    assert result.exit_code == -signal.SIGKILL, result.output
    assert_consistent_scores(project, scores_by_version[project.champion])
    # The kill points must lie on both sides of the commit.
    if kill_point == 0:
        assert project.champion == OLD_VERSION
    if kill_point == last_kill_point:
        assert project.champion == NEW_VERSION

    project.run_command(*RUN_ARGUMENTS)

    version_directories = (project.store_directory / "versions").iterdir()
    assert_consistent_scores(project, scores_by_version[NEW_VERSION])
    assert sorted(directory.name for directory in version_directories) == [OLD_VERSION, NEW_VERSION]
    assert list(project.store_directory.glob("scratch/*/*")) == []


def test_run_that_cannot_write_exits_1_and_keeps_champion_until_rerun(injector, copy_project, shared_project):
    project = copy_project()
    # The two limits make the run fail at different steps.
    for max_file_bytes in (20_000, 1_500_000):
        result = injector.run_command(project, *RUN_ARGUMENTS, max_file_bytes=max_file_bytes)
        assert result.exit_code == 1, result.output
        assert "Traceback" not in result.output
        assert is_disk_full_error(result.output)
        assert_consistent_scores(project, shared_project.get_scores())

    project.run_command(*RUN_ARGUMENTS)
    assert project.champion == NEW_VERSION


def test_killed_forget_is_completed_by_next_command(injector, copy_project, shared_project):
    expected_scores = [row for row in shared_project.get_scores() if row.customer_id != ERASED_CUSTOMER_ID]
    call_count = injector.run_command(copy_project(), "forget", ERASED_CUSTOMER_ID).filesystem_call_count
    # The first third of the calls is skipped, because it includes those before the request is recorded.
    kill_calls = range(call_count // 3, call_count, max(1, call_count // 8))
    assert len(kill_calls) >= 5
    for kill_at_call in kill_calls:
        project = copy_project()
        result = injector.run_command(project, "forget", ERASED_CUSTOMER_ID, kill_at_call=kill_at_call)
        assert result.exit_code == -signal.SIGKILL, result.output

        project.run_command("explain", "cust-0000008", "offer-0000001")

        assert project.get_scores() == expected_scores
        assert project.find_files_containing(ERASED_CUSTOMER_ID) == set()
