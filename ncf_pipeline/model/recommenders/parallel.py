"""Threads that each compute the gradient of one shard of a batch.

PyTorch divides each operation among its threads. For small operations, the threads then mostly wait for each other.
"""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import torch


@contextmanager
def open_shard_executor(shard_count: int) -> Iterator[Executor]:
    """Divide PyTorch's threads among at most `shard_count` workers."""
    thread_count = torch.get_num_threads()
    worker_count = min(shard_count, thread_count)

    def limit_worker_threads() -> None:
        # The first query in a thread initializes its count from the process's, and would undo an earlier setting.
        torch.get_num_threads()
        torch.set_num_threads(thread_count // worker_count)

    try:
        with ThreadPoolExecutor(worker_count, initializer=limit_worker_threads) as executor:
            yield executor
    finally:
        # A worker's setting is also the default of every later thread.
        torch.set_num_threads(thread_count)
