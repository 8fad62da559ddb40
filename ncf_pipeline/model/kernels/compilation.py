"""The Numba options of every kernel, and the directory that caches their machine code."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
import numpy as np

# These fastmath flags let sums be reordered and vectorized, and keep the semantics of NaN and infinity.
KERNEL_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
# Numba's other locators would fall back to a directory inside the installed package.
CACHE_LOCATOR_CLASS = "UserProvidedCacheLocator"

# A Python literal would promote a kernel's arithmetic to float64.
FLOAT32_ZERO = np.float32(0)


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function`, compiled on its first call. Without a writable cache directory, each process compiles it."""
    try:
        with _override_cache_settings():
            return numba.njit(function, cache=True, **KERNEL_OPTIONS)
    except RuntimeError:  # The cache directory is not writable, or there is no home directory.
        return numba.njit(function, **KERNEL_OPTIONS)


@contextmanager
def _override_cache_settings() -> Iterator[None]:
    """Default Numba's cache settings within the block. A kernel reads them only when it is decorated."""
    config: Any = numba.config
    original_directory = config.CACHE_DIR
    original_locators = config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR = original_directory or str(_get_default_cache_directory())
    config.CACHE_LOCATOR_CLASSES = original_locators or CACHE_LOCATOR_CLASS
    try:
        yield
    finally:
        config.CACHE_DIR = original_directory
        config.CACHE_LOCATOR_CLASSES = original_locators


def _get_default_cache_directory() -> Path:
    user_cache_directory = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(user_cache_directory, "ncf_pipeline")
