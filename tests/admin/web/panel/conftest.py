import functools
import itertools

import pytest

from holdback.admin.web.server import HttpServer
from tests.support.api import token
from tests.support.browser import chromium
from tests.support.panel import browser_of, with_panel

_numbers = itertools.count()


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with with_panel(tmp_path_factory.mktemp("data")) as made:
        yield made


@pytest.fixture(scope="module")
def support(api):
    return browser_of(api, "ana")


@pytest.fixture
def rule():
    return f"rule-{next(_numbers)}"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def url(api):
    server = HttpServer("127.0.0.1", 0, loopback_only=True)
    server.start(api.app)
    yield server.url
    server.stop()
    server.wait()
    server.close()


@pytest.fixture(scope="module")
def sessions(browser, url):
    """Gives the browser context of a token's name, signed in."""

    @functools.cache
    def session(name):
        context = browser.new_context(base_url=url, java_script_enabled=False)
        context.set_default_timeout(15_000)
        context.request.get(f"/signin?token={token(name)}", max_redirects=0)
        return context

    return session


@pytest.fixture
def tab(sessions):
    """Opens a tab at an address."""
    opened = []

    def open_tab(address, name="ana"):
        opened.append(page := sessions(name).new_page())
        page.goto(address)
        return page

    yield open_tab
    for page in opened:
        page.close()
