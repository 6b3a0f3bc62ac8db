import pytest

from holdback.client.client import Client
from tests.support.runtimes import running


@pytest.fixture
def start(tmp_path, brokers, prefix):
    with running(tmp_path, brokers, prefix) as start:
        yield start


@pytest.fixture
def client(kafka_bus):
    return Client(kafka_bus)
