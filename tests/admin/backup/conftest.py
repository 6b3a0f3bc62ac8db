from contextlib import closing

import pytest

from tests.support.backups import Stepped


@pytest.fixture
def deployment(tmp_path):
    """With two partitions. The rules and tenants "a" and "d" are on different ones."""
    with closing(Stepped(tmp_path, 2)) as stepped:
        yield stepped
