"""Headless Chromium, for pages that a test has written."""

import shutil
from contextlib import contextmanager

import pytest

_FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]  # no page needs the network


@contextmanager
def chromium():
    """Playwright itself turns off updates, sync and background networking."""
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)
