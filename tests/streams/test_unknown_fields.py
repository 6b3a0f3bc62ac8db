import pytest

from holdback.agents.context import Budget
from holdback.schemas.catalog import MODELS
from holdback.schemas.codec import decode, encode
from holdback.schemas.jsontext import dumps
from holdback.schemas.notice_events import Cancellation, Notification, Recipient
from holdback.schemas.record_events import Entry, ListingPage
from holdback.schemas.topics import Topic
from holdback.schemas.unknown_fields import unknown_fields
from holdback.streams.unknown_fields import MAX_PER_PRODUCER, MAX_PER_TASK, recently_seen
from tests.support.notices import Desk, brief


def seen(desk):
    return {series: row.events for series, row in recently_seen(desk.store, desk.now_ms)}


@pytest.mark.parametrize(("kind", "model"), {**MODELS[Topic.RECORDS], **MODELS[Topic.NOTICES]}.items())
def test_each_type_knows_its_own_fields_and_no_other_types(kind, model):
    own, foreign = dict.fromkeys([*model.model_fields, "at"]), "ttl" if "rule" in model.model_fields else "batch"
    assert unknown_fields(kind, dumps(own)) == unknown_fields(kind, b"\xef\xbb\xbf" + dumps(own)) == []
    assert unknown_fields(kind, dumps(own | {foreign: 1, "novel": None})) == [foreign, "novel"]


def test_fields_of_entries_and_recipients_are_found_but_data_is_the_producers_own():
    page = {"records": [{"id": 1, "data": {"x": 1}}, {"id": 2, "name": "a"}, {"id": 3, "name": "b"}]}
    assert unknown_fields("listing.page", dumps(page)) == ["records.name"]
    recipients = {"recipients": ["ann", 10**30, {"id": "bob", "to": {"sms": "1"}, "email": "b"}]}
    assert unknown_fields("notification", dumps(recipients)) == ["recipients.email"]


def test_a_model_sends_an_unknown_keywords_name_and_not_its_value():
    value = encode(Cancellation(tenant="t", request_id="r", recipient=object()))
    assert value.endswith(b'"recipient":null}') and decode(value) == Cancellation(tenant="t", request_id="r")


def test_so_do_a_recipient_and_an_entry():
    people = ["bob", Recipient(id="ann", email=object()), {"id": "cy", "phone": "secret"}]
    value = encode(Notification(tenant="t", request_id="r", definition="d", title="t", recipients=people))
    assert unknown_fields("notification", value) == ["recipients.email", "recipients.phone"] and b"secret" not in value
    value = encode(ListingPage(rule="r", listing="l", records=[Entry(id="1", name=object())]))
    assert unknown_fields("listing.page", value) == ["records.name"]


def test_an_event_is_accepted_and_counted_once_wherever_a_commit_or_crash_falls():
    desk = Desk(Budget(rows=1), crashing=True)
    desk.notify("a", range(5), delay=1, sendAt="noon")
    desk.now_ms += 5000
    assert brief(desk.notify("b", sendAt="noon"))[-2:] == ["accepted", "notice.shown"]
    assert brief(desk.notify("c", sendAt="noon", ttl="soon")) == ["rejected"]
    assert seen(desk) == {("acme", "notification", "sendAt"): 2}
    assert sum(sum(batch.unknown_fields.values()) for batch in desk.batches) == 2


def test_the_names_and_producers_are_bounded_and_old_ones_make_room():
    desk = Desk()
    desk.cancel("a", **{f"{number:03}".ljust(500, "x"): 1 for number in range(1000)})
    assert (len(seen(desk)), seen(desk)["acme", "", ""]) == (MAX_PER_PRODUCER + 1, 1)
    assert max(len(name) for _, _, name in seen(desk)) == 64
    for number in range(300):
        desk.cancel("a", tenant=f"t{number}", guess=1)
    assert (len(seen(desk)), seen(desk)["", "", ""]) == (MAX_PER_TASK + 1, 300 - (MAX_PER_TASK - MAX_PER_PRODUCER - 1))
    desk.advance("30d")
    assert seen(desk) == {}
    desk.cancel("a", tenant="new", guess=1)
    assert [key for key in desk.rows() if key[:1] == b"?"] == [b"?new\xffcancellation\xffguess"]
