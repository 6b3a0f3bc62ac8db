"""Headless Chromium."""

import shutil
from contextlib import contextmanager

from tests.support.local import unavailable

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
]


@contextmanager
def chromium():
    found = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if found is None:
        unavailable("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found, args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


def press(page, name, role="button"):
    """Gives the text of the page that follows, with single spaces."""
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()
    return text_of(page)


def follow(page, name):
    return press(page, name, "link")


def text_of(page):
    return " ".join(page.inner_text("main").split())
