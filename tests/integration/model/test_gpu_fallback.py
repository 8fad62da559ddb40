"""Runs on a machine whose GPU has too little memory."""

import pytest
import torch

from ncf_pipeline.model.recommenders.ncf.network import NCFNetwork


@pytest.fixture(autouse=True)
def _exhaust_gpu_memory(monkeypatch):
    def move_to_device(_network, device):
        if device == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("ncf_pipeline.model.recommenders.device.run_probe_kernels", lambda: None)
    monkeypatch.setattr(NCFNetwork, "move_to_device", move_to_device)


@pytest.mark.parametrize(
    ("model_settings", "expected_mode"), [({}, "incremental"), ({"architecture": "auto"}, "full")], ids=str
)
def test_run_out_of_gpu_memory_publishes_from_cpu_with_warning(published_project, model_settings, expected_mode):
    result = published_project.update_config(model=model_settings).run_partition("2025-03-11")
    manifest = published_project.read_manifest()
    assert manifest["version"] == "2025-03-11.1"
    assert manifest["mode"] == expected_mode
    assert any("model.device" in warning for warning in manifest["warnings"])
    assert "model.device" in result.output
