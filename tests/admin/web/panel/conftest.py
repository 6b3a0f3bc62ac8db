import itertools

import pytest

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
