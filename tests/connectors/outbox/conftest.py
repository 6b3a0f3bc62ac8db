import pytest
import sqlalchemy as sa

from holdback.client.client import Client
from holdback.client.outbox.writer import Outbox
from holdback.streams.embedded.runtime import running
from tests.support.outbox import Database


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)])
def db(request, tmp_path):
    """A producer's database, with an outbox."""
    url = f"sqlite:///{tmp_path}/app.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    engine = sa.create_engine(url)
    with engine.begin() as connection:
        Outbox().create(connection)
    yield Database(url, engine)
    engine.dispose()


@pytest.fixture
def client(tmp_path):
    """Of tasks that expect an outbox."""
    with running(tmp_path / "data", partitions=2, outbox_wait_ms=600_000) as runtime:
        yield Client(runtime.bus)
