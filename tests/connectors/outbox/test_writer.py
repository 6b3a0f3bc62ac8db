import asyncio
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import (
    AsyncEngine,
    AsyncSession,
    async_scoped_session,
    async_sessionmaker,
    create_async_engine,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, scoped_session, sessionmaker

from holdback.client.outbox.table import OutboxError, outbox_table
from holdback.client.outbox.writer import Outbox
from holdback.schemas.notice_events import Cancellation
from holdback.schemas.rejections import InputError
from holdback.schemas.times import parse_time
from tests.support.outbox import Log, change, notification


@pytest.mark.parametrize("begin", [sa.Engine.connect, Session], ids=["connection", "session"])
def test_an_event_commits_or_rolls_back_with_the_producers_own_rows(db, begin):
    db.execute("CREATE TABLE orders (id integer)")
    with begin(db.engine) as transaction:
        for number, end in ((1, transaction.rollback), (2, transaction.commit)):
            Outbox().add(transaction, change(number))
            transaction.execute(sa.text("INSERT INTO orders VALUES (:id)"), {"id": number})
            end()
    assert (db.published().ids, db.execute("SELECT id FROM orders")) == ([2], [(2,)])


def test_a_scoped_session_is_a_session(db):
    session = scoped_session(sessionmaker(db.engine))
    for number, end in ((1, session.rollback), (2, session.commit)):
        Outbox().add(session, change(number))
        end()
    assert db.published().ids == [2]


def scoped(engine):
    return async_scoped_session(async_sessionmaker(engine), asyncio.current_task)


@pytest.mark.parametrize("make", [AsyncEngine.connect, AsyncSession, scoped], ids=["connection", "session", "scoped"])
def test_an_event_commits_or_rolls_back_with_an_async_transaction(db, make):
    async def produce():
        engine = create_async_engine(db.url.replace("sqlite:", "sqlite+aiosqlite:"))
        transaction = await engine.connect() if make is AsyncEngine.connect else make(engine)
        await Outbox().create(transaction)
        for number, end in ((1, transaction.rollback), (2, transaction.commit)):
            with pytest.raises(InputError):
                await Outbox().add(transaction, change(0), {"type": "change"})
            await Outbox().add(transaction, change(number))
            await transaction.execute(sa.text("INSERT INTO orders VALUES (:id)"), {"id": number})
            await end()
        await transaction.close()
        await engine.dispose()

    db.execute("CREATE TABLE orders (id integer)")
    asyncio.run(produce())
    assert (db.published().ids, db.execute("SELECT id FROM orders")) == ([2], [(2,)])


@pytest.mark.parametrize("make", [AsyncEngine.connect, AsyncSession, scoped], ids=["connection", "session", "scoped"])
def test_a_forgotten_await_fails_the_commit_and_leaves_nothing_for_the_next_transaction(db, make):
    async def produce():
        engine = create_async_engine(db.url.replace("sqlite:", "sqlite+aiosqlite:"))
        transaction = await engine.connect() if make is AsyncEngine.connect else make(engine)
        await transaction.execute(sa.text("INSERT INTO orders VALUES (1)"))
        forgotten = Outbox().add(transaction, change(1))
        with pytest.raises(RuntimeError, match="add was called without `await`"):
            await transaction.commit()
        forgotten.close()
        await transaction.close()
        async with engine.begin() as following:
            await following.execute(sa.text("INSERT INTO orders VALUES (2)"))
        await engine.dispose()

    db.execute("CREATE TABLE orders (id integer)")
    asyncio.run(produce())
    assert (db.published().ids, db.execute("SELECT id FROM orders")) == ([], [(2,)])


@pytest.fixture
def django_db(db):
    """`django.db`, with the producer's database as its default."""
    import django.db
    from django.conf import settings

    if not settings.configured:
        settings.configure()
        django.setup()
    url, connections = sa.make_url(db.url), django.db.connections
    backend = "sqlite3" if db.engine.dialect.name == "sqlite" else "postgresql"
    login = {"USER": url.username, "PASSWORD": url.password, "HOST": url.host, "PORT": url.port}
    default = {"ENGINE": f"django.db.backends.{backend}", "NAME": url.database, **login}
    connections["default"] = django.db.ConnectionHandler({"default": default})["default"]
    yield django.db
    connections["default"].close()


def test_an_event_commits_or_rolls_back_with_djangos_atomic_block(db, django_db):
    from django.db import transaction

    outbox, connection, data = Outbox('Odd "name" %s 100%'), django_db.connection, {"text": "100% %s 'é'"}
    db.execute("CREATE TABLE orders (id integer)")
    outbox.create(connection)
    for number in (1, 2):
        with suppress(ZeroDivisionError), transaction.atomic(), connection.cursor() as cursor:
            with pytest.raises(InputError):
                outbox.add(connection, change(0), {"type": "change"})
            outbox.add(connection)
            outbox.add(connection, change(number, data=data), change(10 + number))
            cursor.execute("INSERT INTO orders VALUES (%s)", [number])
            1 / (number - 1)
    db.relay(log := Log(), outbox.table)
    assert (log.events, db.execute("SELECT id FROM orders")) == ([change(2, data=data), change(12)], [(2,)])


def test_a_sessions_pending_changes_are_written_before_the_event(db):
    class Base(DeclarativeBase):
        pass

    class Order(Base):
        __tablename__ = "orders"
        id: Mapped[int] = mapped_column(primary_key=True)

    Base.metadata.create_all(db.engine)
    tables = []
    sa.event.listen(db.engine, "before_cursor_execute", lambda _, __, text, *rest: tables.append(text.split()[2]))
    with Session(db.engine) as session, session.begin():
        session.add(Order(id=1))
        Outbox().add(session, change(1))
    assert tables == ["orders", "holdback_outbox"]


def test_occurred_at_is_stamped_unless_it_is_given(db):
    before = datetime.now(UTC)
    given = notification("c", occurred_at="2020-01-01T00:00:00Z")
    db.add(notification("a", supersede_key="k"), Cancellation(tenant="acme", request_id="b"), given)
    after = datetime.now(UTC)
    first, second, third = db.published().events
    assert before <= parse_time(first["occurred_at"]) <= parse_time(second["occurred_at"]) <= after
    assert third == given


@pytest.mark.parametrize(
    ("event", "reason", "cause"),
    [
        (notification("a", ttl="2y"), "invalid", "ttl: must be"),
        ({"type": "stop", "rule": "users", "actor": "app"}, "forbidden", "stop is a command"),
        ({"type": "delivery.claim", "tenant": "t", "delivery_id": "d", "sender": "s"}, "forbidden", "a sender's"),
    ],
)
def test_a_bad_event_is_refused_before_anything_is_written(db, event, reason, cause):
    with db.engine.begin() as connection:
        with pytest.raises(InputError, match=cause) as caught:
            Outbox().add(connection, change(1), event)
        Outbox().add(connection)
        Outbox().add(connection, change(2))
    assert (caught.value.reason, db.published().ids) == (reason, [2])


def test_a_table_may_have_any_name_and_is_created_once(db):
    name = 'Odd "name"; 100%'
    if db.engine.dialect.name == "postgresql":
        db.execute('CREATE SCHEMA "App"')
        name = f"App.{name}"
    for number in (1, 2):
        with db.engine.begin() as connection:
            Outbox(name).create(connection)
            Outbox(name).add(connection, change(number))
    db.relay(log := Log(), name)
    assert log.ids == [1, 2]


def test_what_holds_no_transaction_and_another_database_are_refused_by_name():
    with closing(sqlite3.connect(":memory:")) as plain:
        for wrong, name in [
            (sa.create_engine("sqlite://"), "the Engine"),
            (create_async_engine("sqlite+aiosqlite://"), "the Engine"),
            (sessionmaker(), "a sqlalchemy.orm.session.sessionmaker"),
            (plain, "a sqlite3.Connection"),
            (change(1), "a builtins.dict"),
        ]:
            for method in (Outbox().add, Outbox().create):
                with pytest.raises(TypeError, match=f"that holds your transaction, not {name}"):
                    method(wrong)
    with pytest.raises(TypeError, match="takes its table's name, not Engine"):
        Outbox(sa.create_engine("sqlite://"))
    with pytest.raises(OutboxError, match="not mysql"):
        outbox_table("mysql", "outbox")
