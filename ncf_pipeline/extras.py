"""The optional dependency groups of `pyproject.toml`."""

from collections.abc import Iterator
from contextlib import contextmanager

from ncf_pipeline.errors import UsageError


@contextmanager
def translate_import_error(extra: str, feature: str) -> Iterator[None]:
    """Report a failure to import the libraries of the group `extra`, which `feature` needs, as a `UsageError`."""
    try:
        yield
    except ImportError:
        raise UsageError(
            f'{feature} requires the {extra} extra; run `pip install ".[{extra}]"` in the checkout.'
        ) from None
