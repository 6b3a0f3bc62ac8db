import pytest

from tests.support.api import served


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with served(tmp_path_factory.mktemp("data")) as made:
        yield made
