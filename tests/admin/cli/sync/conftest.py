import pytest

from tests.support.cron import Cron


@pytest.fixture
def cron(tmp_path, monkeypatch):
    return Cron(tmp_path, monkeypatch)
