"""The device that a PyTorch model trains on, and the fallback from a failing GPU to the CPU."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from ncf_pipeline.errors import PipelineError, UsageError
from ncf_pipeline.model.config import ModelConfig

# Only PyTorch's allocator raises `torch.OutOfMemoryError`. The CUDA runtime and cuBLAS raise other `RuntimeError`s.
OUT_OF_MEMORY_MESSAGES = ("CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
PROBE_MATRIX_SIZE = 8


@dataclass(frozen=True)
class DeviceResult[T]:
    """What a training function returned, with a warning if it ran on the CPU because the GPU failed."""

    output: T
    warnings: tuple[str, ...] = ()


def resolve_device(config: ModelConfig) -> str:
    """Return "cuda" or "cpu" for `config.device`."""
    if config.device == "cpu":
        return "cpu"
    if torch.cuda.is_available():
        return "cuda"
    if config.device == "cuda":
        raise UsageError('model.device is "cuda", but PyTorch finds no GPU; set it to "auto".')
    return "cpu"


def train_with_cpu_fallback[T](train: Callable[[ModelConfig], T], config: ModelConfig) -> DeviceResult[T]:
    """Call `train` with `config`. If `config.device` is "auto" and the GPU fails, call it with the device "cpu".

    Args:
        train: Creates its models from the config that it receives. It may be called twice.
        config: The hyperparameters and the requested device.

    Raises:
        PipelineError: `config.device` is "cuda", and the GPU is absent, is unusable or ran out of memory.
    """
    if resolve_device(config) == "cpu":
        return DeviceResult(train(config))
    gpu_failure = _find_gpu_failure()
    if gpu_failure is None:
        try:
            return DeviceResult(train(config))
        except RuntimeError as error:
            if not _is_out_of_memory(error):
                raise
        # The traceback held the models' tensors until the end of the except clause.
        torch.cuda.empty_cache()
        gpu_failure = "the GPU ran out of memory"
    if config.device == "cuda":
        raise PipelineError(f'model.device is "cuda", but {gpu_failure}; set it to "auto" or "cpu".')
    warning = f'Trained on the CPU, because {gpu_failure}. To skip the GPU, set model.device to "cpu".'
    return DeviceResult(train(replace(config, device="cpu")), (warning,))


def run_probe_kernels() -> None:
    """Run one of PyTorch's own kernels and one of cuBLAS's on the GPU, and wait for their result."""
    matrix = torch.ones(PROBE_MATRIX_SIZE, PROBE_MATRIX_SIZE, device="cuda")
    product = matrix @ matrix
    product.sum().item()


def _find_gpu_failure() -> str | None:
    """Return why PyTorch cannot use the GPU that it found, or None."""
    try:
        # For an unsupported GPU, PyTorch also emits a warning of several lines.
        with warnings.catch_warnings(action="ignore"):
            run_probe_kernels()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        first_line, _, _ = str(error).strip().partition("\n")
        return f"PyTorch {torch.__version__} cannot use the GPU ({first_line})"
    return None


def _is_out_of_memory(error: RuntimeError) -> bool:
    if isinstance(error, torch.OutOfMemoryError):
        return True
    return any(message in str(error) for message in OUT_OF_MEMORY_MESSAGES)
