"""The peak memory of top-k ranking, measured in a new process."""

import subprocess
import sys

from tests.helpers.environment import REPOSITORY_ROOT


def test_ranking_of_many_customers_does_not_allocate_full_score_matrix():
    # The float32 scores of 50,000 customers and 2,000 offers would take about 400,000 KiB.
    command = [sys.executable, "-m", "tests.e2e.drivers.ranking_memory", "50000"]
    memory_growth_kib = int(subprocess.check_output(command, cwd=REPOSITORY_ROOT))
    assert memory_growth_kib < 60_000
