import pytest
from pydantic import TypeAdapter

from holdback.client.client import Client
from holdback.connectors.senders.config import SenderConfig
from holdback.connectors.senders.sender import Sender
from holdback.streams.embedded.runtime import running
from tests.support.providers import HttpServer
from tests.support.sending import Tenant


@pytest.fixture
def runtime(tmp_path):
    with running(tmp_path / "data", partitions=2) as runtime:
        yield runtime


@pytest.fixture
def client(runtime):
    return Client(runtime.bus)


@pytest.fixture
def acme(client):
    return Tenant(client)


@pytest.fixture
def hook():
    with HttpServer() as server:
        yield server


@pytest.fixture
def sender():
    """Makes a sender of the channel `out` to a local server."""
    return lambda server, **keys: Sender("out", TypeAdapter(SenderConfig).validate_python(server.settings(**keys)))
