"""Print the growth in peak memory, in KiB, from ranking 500 customers to ranking the number in the argument."""

import re
import sys
from pathlib import Path

from tests.helpers.ranking import rank_tied_scores


def read_peak_memory_kib() -> int:
    """Read VmHWM. `ru_maxrss` is unsuitable, because it starts at the peak of the parent process."""
    status = Path("/proc/self/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status).group(1))


def main() -> None:
    rank_tied_scores(500)
    baseline_kib = read_peak_memory_kib()
    rank_tied_scores(int(sys.argv[1]))
    print(read_peak_memory_kib() - baseline_kib)


if __name__ == "__main__":
    main()
