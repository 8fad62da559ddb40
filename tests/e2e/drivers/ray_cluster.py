"""Run `ncf run` on a two-node Ray cluster on loopback, and kill one worker during a task.

Arguments: the config's path, and a directory for marker files. The config must set `scoring.ray_address` to
`${RAY_TEST_ADDRESS}`. Each node that runs a task creates `node-ID`, and the killed worker creates `killed`.
"""

import os
import signal
import sys
from pathlib import Path

import ray
from ray.cluster_utils import Cluster

from ncf_pipeline.cli.main import main as run_ncf
from ncf_pipeline.model.ranking import top_k
from ncf_pipeline.serving import ray_executor

NODE_OPTIONS = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100_000_000}
NODE_COUNT = 2


def instrument_tasks(marker_directory: Path) -> None:
    """Divide scoring into many tasks, and kill the worker of the first task after both nodes have started one."""

    def run_instrumented_task(*arguments):
        # This runs in a worker, which imports the module without the patch.
        from ncf_pipeline.serving.ray_executor import run_task

        node_id = ray.get_runtime_context().get_node_id()
        (marker_directory / f"node-{node_id}").touch()
        kill_marker = marker_directory / "killed"
        if len(list(marker_directory.glob("node-*"))) == NODE_COUNT and not kill_marker.exists():
            kill_marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return run_task(*arguments)

    ray_executor.run_task = run_instrumented_task
    top_k.MAX_TASK_ROW_COUNT = 1


def main() -> int:
    config_path, marker_directory = sys.argv[1:]
    instrument_tasks(Path(marker_directory))
    cluster = Cluster(initialize_head=True, head_node_args=NODE_OPTIONS | {"include_dashboard": False})
    try:
        cluster.add_node(**NODE_OPTIONS)
        os.environ["RAY_TEST_ADDRESS"] = cluster.address
        return run_ncf(["run", "--config", config_path])
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    sys.exit(main())
