"""The outbox behind a real PgBouncer in transaction mode, where each transaction may get another server session."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa

from holdback.client.outbox.writer import Outbox
from holdback.schemas.jsontext import loads
from holdback.schemas.topics import Topic
from tests.support.local import eventually, free_port, unavailable
from tests.support.outbox import Database, Log, change
from tests.support.sending import Tenant

SESSIONS = 3
SETTINGS = """
[databases]
{url.database} = host={url.host} port={url.port} user={url.username} password={password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = {sessions}
server_round_robin = 1
"""


@pytest.fixture
def db(postgres_url):
    if (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")) is None:
        unavailable("PgBouncer is not installed")
    url, port = sa.make_url(postgres_url), free_port()
    # It refuses to run as root, and another user may not enter `tmp_path`.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        settings, log = Path(folder, "pgbouncer.ini"), Path(folder, "log")
        settings.write_text(SETTINGS.format(url=url, password=url.password or "none", port=port, sessions=SESSIONS))
        with log.open("w") as file:
            process = subprocess.Popen([program, settings], stderr=file, user="nobody" if os.geteuid() == 0 else None)
        pooled = url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
        engine = sa.create_engine(pooled, connect_args={"prepare_threshold": None})
        try:
            eventually(lambda: "process up" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            with engine.begin() as connection:
                Outbox().create(connection)
            in_every_session(engine, "SELECT 1")
            yield Database(pooled, engine)
        finally:
            engine.dispose()
            process.kill()
            process.wait()


def in_every_session(engine, query):
    """Transactions that are open together take up all of the pool's server sessions."""
    connections = [engine.connect() for _ in range(SESSIONS)]
    answers = [tuple(connection.exec_driver_sql(query).one()) for connection in connections]
    for connection in connections:
        connection.close()
    return answers


def test_relays_publish_each_row_once_and_leave_nothing_in_any_session(db, client):
    state = """SELECT current_setting('statement_timeout'), current_setting('idle_in_transaction_session_timeout'),
        current_setting('default_transaction_isolation'), (SELECT count(*) FROM pg_prepared_statements),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
        (SELECT count(*) FROM pg_listening_channels())"""
    before, acme = in_every_session(db.engine, state), Tenant(client)
    with db.relays(client, 3):
        for number in range(20):
            db.add(change(number))
            eventually(lambda: not db.left())
        db.add(acme.notification("a"), acme.notification("b"), acme.cancellation("a"))
        assert acme.wait_for("notice.shown")["notice_id"] == "b/ann"
    assert [loads(value)["id"] for value in client.values(Topic.RECORDS, key="users", follow=False)] == list(range(20))
    assert in_every_session(db.engine, state) == before == [("0", "0", "read committed", 0, 0, 0)] * SESSIONS


def test_the_turn_still_excludes_a_second_relay(db):
    turns = []
    db.add(change(1))
    assert db.relay(Log(lambda: turns.append(db.relay(Log())))) == 1
    assert turns == [0]
