"""The directory in which a kernel's machine code is cached."""

from pathlib import Path

import numba
import pytest

from ncf_pipeline.model.kernels.compilation import compile_kernel


def increment_value(value):
    return value + 1


@pytest.fixture(autouse=True)
def _clear_cache_directory_setting(monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")


def test_kernel_by_default_is_cached_in_user_cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert compile_kernel(increment_value)(1) == 2
    assert list((tmp_path / "ncf_pipeline").rglob("*.nbc"))
    assert numba.config.CACHE_DIR == ""


def test_kernel_with_numba_cache_directory_is_cached_there(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert Path(compile_kernel(increment_value).stats.cache_path).is_relative_to(tmp_path)


def test_kernel_with_unwritable_cache_directory_runs_without_cache(tmp_path, monkeypatch):
    regular_file = tmp_path / "file"
    regular_file.touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(regular_file))
    kernel = compile_kernel(increment_value)
    assert kernel(1) == 2
    assert kernel.stats.cache_path is None
