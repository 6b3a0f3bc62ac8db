from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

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


def test_an_engine_and_another_database_are_refused_by_name():
    with pytest.raises(TypeError, match="not the Engine"):
        Outbox().add(sa.create_engine("sqlite://"), change(1))
    with pytest.raises(OutboxError, match="not mysql"):
        outbox_table("mysql", "outbox")
