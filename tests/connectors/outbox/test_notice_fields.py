from datetime import UTC, datetime, timedelta

from holdback.client.outbox.writer import Outbox
from holdback.schemas.notice_events import Cancellation, Notification
from holdback.schemas.times import to_ms
from holdback.streams.unknown_fields import recently_seen
from tests.support.notices import TENANT, Desk, brief


def test_a_schedule_chosen_recipients_and_unknown_names_pass_through_the_outbox(db):
    now, named = datetime.now(UTC), {"tenant": TENANT, "request_id": "r"}
    asked = {"definition": "d", "title": "t", "recipients": ["ann", "bob"], "channels": ["email"], "guess": 1}
    with db.engine.begin() as connection:
        reminder = Notification(**named, **asked, send_at=now + timedelta(days=45), unless_read=True)
        Outbox().add(connection, reminder, Cancellation(**named, recipients=["ann"]))
    desk = Desk()
    desk.now_ms = to_ms(now)
    for event in db.published().events:
        desk.send(event["type"], **event)
    assert [series for series, _ in recently_seen(desk.store, desk.now_ms)] == [(TENANT, "notification", "guess")]
    assert desk.advance("44d") == []
    assert brief(desk.advance("1d") + desk.read("r/bob"), "recipient") == [
        (kind, "bob") for kind in ("notice.shown", "delivery.queued", "notice.read", "delivery.cancelled")
    ]
