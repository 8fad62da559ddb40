"""Optional programs, loopback ports, polling and the browser."""

import os
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from playwright.sync_api import Page

REPOSITORY_ROOT = Path(__file__).parents[2]
LOOPBACK_HOST = "127.0.0.1"
POLL_INTERVAL_SECONDS = 0.2
BROWSER_TIMEOUT_MILLISECONDS = 180_000


def require_dependency[T](dependency: T | None, description: str) -> T:
    """Return `dependency`. If it is missing, skip the test, or fail it when `$NCF_TESTS_REQUIRE_ALL` is set."""
    if dependency:
        return dependency
    if os.environ.get("NCF_TESTS_REQUIRE_ALL"):
        pytest.fail(f"requires {description}, and NCF_TESTS_REQUIRE_ALL is set")
    pytest.skip(f"requires {description}")


def find_free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK_HOST, 0))
        _, port = probe.getsockname()
        return port


def is_port_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK_HOST, port)) == 0


def wait_until(predicate: Callable[[], object], timeout_seconds: float = 300) -> None:
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{predicate} was still false after timeout_seconds={timeout_seconds}.")
        time.sleep(POLL_INTERVAL_SECONDS)


@contextmanager
def open_browser() -> Iterator[Page]:
    """Yield a page of the system's Chromium, which resolves no host other than loopback."""
    from playwright.sync_api import sync_playwright

    executable = require_dependency(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    loopback_only = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK_HOST}"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=[loopback_only])
        page = browser.new_page(viewport={"width": 1900, "height": 700})
        page.set_default_timeout(BROWSER_TIMEOUT_MILLISECONDS)
        yield page
