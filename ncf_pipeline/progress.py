"""The callback through which a run reports its progress."""

from collections.abc import Callable

# Receives a message of the form "stage" or "stage: detail".
type ProgressCallback = Callable[[str], None]
