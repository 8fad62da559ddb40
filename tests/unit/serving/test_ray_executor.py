"""The errors of a connection to a Ray cluster."""

from unittest.mock import Mock

import pytest
import ray
from ray._private.utils import check_version_info

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.serving.ray_executor import build_ray_mapper


@pytest.fixture
def map_tasks():
    return build_ray_mapper("127.0.0.1:6379")


def test_mapper_with_version_mismatch_raises_one_line_with_both_versions(map_tasks, monkeypatch):
    def connect_to_old_cluster(*_arguments, **_options):
        check_version_info({"ray_version": "2.9.3", "python_version": "3.11.4"}, "node 127.0.0.1")

    monkeypatch.setattr(ray, "init", connect_to_old_cluster)
    with pytest.raises(PipelineError) as raised:
        list(map_tasks(max, 0, [1]))
    (message,) = str(raised.value).splitlines()
    for expected_text in ("scoring.ray_address", "2.9.3", "3.11.4", ray.__version__):
        assert expected_text in message


def test_mapper_with_other_runtime_error_propagates_it(map_tasks, monkeypatch):
    monkeypatch.setattr(ray, "init", Mock(side_effect=RuntimeError("unrelated")))
    with pytest.raises(RuntimeError, match="unrelated"):
        list(map_tasks(max, 0, [1]))
