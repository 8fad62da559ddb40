"""The fallback from a failing GPU to the CPU."""

from unittest.mock import Mock

import pytest
import torch

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.recommenders import device
from ncf_pipeline.model.recommenders.device import DeviceResult, train_with_cpu_fallback

UNSUPPORTED_GPU_ERROR = RuntimeError("CUDA error: no kernel image is available\nFor debugging, set a variable.")
OUT_OF_MEMORY_ERRORS = [
    torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2.00 GiB."),
    RuntimeError("CUDA error: out of memory"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
]


@pytest.fixture(autouse=True)
def probe(monkeypatch):
    """The probe of an available GPU. It succeeds unless the test sets its `side_effect`."""
    probe_mock = Mock()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(device, "run_probe_kernels", probe_mock)
    return probe_mock


def test_auto_with_usable_gpu_trains_there_without_warning():
    assert train_with_cpu_fallback(device.resolve_device, ModelConfig(device="auto")) == DeviceResult("cuda")


def test_auto_without_gpu_trains_on_cpu_without_warning(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert train_with_cpu_fallback(device.resolve_device, ModelConfig(device="auto")) == DeviceResult("cpu")


def test_cpu_with_gpu_does_not_probe_it(probe):
    train_with_cpu_fallback(device.resolve_device, ModelConfig(device="cpu"))
    probe.assert_not_called()


def test_auto_with_unsupported_gpu_trains_on_cpu_with_warning(probe):
    probe.side_effect = UNSUPPORTED_GPU_ERROR
    result = train_with_cpu_fallback(device.resolve_device, ModelConfig(device="auto"))
    (warning,) = result.warnings
    assert result.output == "cpu"
    assert "no kernel image" in warning


@pytest.mark.parametrize("error", OUT_OF_MEMORY_ERRORS)
def test_auto_out_of_memory_retrains_on_cpu_with_warning(error):
    train = Mock(side_effect=[error, "models"])
    result = train_with_cpu_fallback(train, ModelConfig(device="auto"))
    train.assert_called_with(ModelConfig(device="cpu"))
    assert result.output == "models"
    assert len(result.warnings) == 1


@pytest.mark.parametrize(
    ("probe_error", "training_error"), [(UNSUPPORTED_GPU_ERROR, None), (None, OUT_OF_MEMORY_ERRORS[0])]
)
def test_cuda_with_failing_gpu_raises_one_line_that_names_setting(probe, probe_error, training_error):
    probe.side_effect = probe_error
    with pytest.raises(PipelineError, match=r"^model\.device.*$"):
        train_with_cpu_fallback(Mock(side_effect=training_error), ModelConfig(device="cuda"))


def test_auto_with_other_training_error_propagates_it():
    train = Mock(side_effect=[RuntimeError("shape mismatch"), "models"])
    with pytest.raises(RuntimeError, match="shape mismatch"):
        train_with_cpu_fallback(train, ModelConfig(device="auto"))
