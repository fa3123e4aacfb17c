"""Headless Chromium."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not path:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("pages are tested in Chromium, and there is no `chromium` on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
