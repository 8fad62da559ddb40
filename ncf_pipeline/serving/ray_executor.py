"""Run scoring tasks on a Ray cluster. Each task calls the same function as a local thread would."""

import logging
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ncf_pipeline.errors import PipelineError, UsageError
from ncf_pipeline.model.ranking.top_k import PENDING_TASKS_PER_WORKER, TaskMapper
from ncf_pipeline.uris import expand_environment_variables, redact_uri

# Ray reruns a task whose worker dies.
MAX_TASK_RETRIES = 5
# The `RuntimeError` of Ray's `check_version_info`, which lists the cluster's versions and then this process's.
VERSION_MISMATCH_PATTERN = re.compile(
    r"Version mismatch: .*?Ray: (?P<cluster_ray>\S+)\s+Python: (?P<cluster_python>\S+)"
    r".*?Ray: (?P<local_ray>\S+)\s+Python: (?P<local_python>\S+)",
    re.DOTALL,
)


def run_task(function: Callable[[Any, Any], Any], shared: Any, chunk: Any) -> Any:
    torch.set_num_threads(1)
    return function(shared, chunk)


def build_ray_mapper(address: str) -> TaskMapper:
    """Return a `TaskMapper` that connects to the running cluster at `address` for the duration of each call."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError:
        raise UsageError('scoring.ray_address requires Ray; run `pip install ".[ray]"` in the checkout.') from None
    if address == "local":  # Ray would start a cluster that listens on every network interface.
        raise UsageError('scoring.ray_address must name a running cluster, got "local"; omit it to score locally.')

    def submit_tasks(function: Callable[[Any, Any], Any], shared: Any, chunks: list[Any]) -> Iterator[Any]:
        remote_task = ray.remote(num_cpus=1, max_retries=MAX_TASK_RETRIES, scheduling_strategy="SPREAD")(run_task)
        shared_reference = ray.put(shared)
        pending_results: deque[Any] = deque()
        for chunk in chunks:
            pending_results.append(remote_task.remote(function, shared_reference, chunk))
            # Limiting the pending tasks bounds the memory of the results that are not yet consumed.
            if len(pending_results) > PENDING_TASKS_PER_WORKER * ray.cluster_resources().get("CPU", 1):
                yield ray.get(pending_results.popleft())
        while pending_results:
            yield ray.get(pending_results.popleft())

    def map_tasks(function: Callable[[Any, Any], Any], shared: Any, chunks: list[Any]) -> Iterator[Any]:
        try:
            with ray.init(expand_environment_variables(address), log_to_driver=False, logging_level=logging.ERROR):
                yield from submit_tasks(function, shared, chunks)
        except (ConnectionError, ray.exceptions.RayError) as error:
            cause = str(error).strip().splitlines()[-1]
            raise PipelineError(
                f"The Ray cluster at {redact_uri(address)} failed ({cause}); check scoring.ray_address."
            ) from None
        except RuntimeError as error:
            if mismatch := VERSION_MISMATCH_PATTERN.match(str(error)):
                raise _build_version_error(address, mismatch) from None
            raise

    return map_tasks


def _build_version_error(address: str, mismatch: re.Match[str]) -> PipelineError:
    return PipelineError(
        f"The cluster at scoring.ray_address, {redact_uri(address)}, runs Ray {mismatch['cluster_ray']} on Python "
        f"{mismatch['cluster_python']}, but this process runs Ray {mismatch['local_ray']} on Python "
        f"{mismatch['local_python']}; install the same versions on both."
    )
