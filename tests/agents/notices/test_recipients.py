"""`cancellation.recipients`."""

import pytest

from tests.support.notices import brief, when

BOTH = ["ann", "bob"]


def keyed(second):
    return {"supersede_key": "k", "occurred_at": when(second)}


def shown(outcomes):
    return [outcome["notice_id"] for outcome in outcomes if outcome["type"] == "notice.shown"]


def test_it_withdraws_stops_and_recalls_for_those_named_alone(desk):
    desk.notify("a", BOTH, channels=["email", "slack"])
    desk.claim()
    desk.report(ok=True, handle="m1")
    assert brief(desk.cancel("a", recipients=["ann", {"id": "ann"}, "cy"]), "recipient", "handle", "told") == [
        ("notice.withdrawn", "ann"),
        ("delivery.recall", "ann", "m1"),
        ("delivery.cancelled", "ann"),
        ("recipients.cancelled", 1),
    ]
    assert brief(desk.claim("a/ann/slack") + desk.claim("a/bob/slack")) == ["delivery.refused", "delivery.granted"]
    assert (desk.inbox("ann").unread, desk.inbox("bob").unread) == (0, 1)


@pytest.mark.parametrize("close", [lambda d: d.cancel("a"), lambda d: d.retire(), lambda d: d.advance("31d")])
def test_closing_the_request_later_touches_only_the_others(desk, close):
    desk.notify("a", BOTH, channels=["email"])
    desk.cancel("a", recipients=["ann"])
    assert {outcome["recipient"] for outcome in close(desk)[1:]} == {"bob"}


@pytest.mark.parametrize("wait", [{"delay": "1h"}, {"send_at": when("360d")}])
def test_within_the_wait_they_are_never_told(desk, wait):
    desk.notify("a", range(250), **wait)
    assert brief(desk.cancel("a", recipients=range(1, 249)), "count", "told") == [("recipients.cancelled", 248, 0)]
    assert shown(desk.advance("361d")) == ["a/0", "a/249"]


def test_within_send_after_they_get_no_delivery(desk):
    desk.notify("a", BOTH, channels=["email"], send_after=5)
    desk.cancel("a", recipients=["ann"])
    assert brief(desk.advance(5), "recipient") == [("delivery.queued", "bob")]


@pytest.mark.parametrize("named", [{"request_id": "a"}, keyed(2)])
def test_it_may_overtake_its_notification(desk, named):
    assert brief(desk.cancel(recipients=["ann"], **named)) == ["tombstoned"]
    assert brief(desk.notify("a", BOTH, **keyed(1)), "reason", "recipient") == [
        ("accepted",),
        ("recipients.cancelled", "tombstone"),
        ("notice.shown", "bob"),
    ]


def test_its_tombstone_ends_after_30_days(desk):
    desk.cancel("a", recipients=["ann"])
    desk.advance("30d")
    desk.cancel("a", recipients=["bob"])
    assert shown(desk.notify("a", BOTH)) == ["a/ann"]


def test_under_a_key_it_spares_requests_that_occurred_later(desk):
    desk.cancel(recipients=["ann"], **keyed(4))
    desk.cancel(recipients=BOTH, **keyed(2))
    assert shown(desk.notify("a", BOTH, **keyed(3))) == ["a/bob"]
    assert shown(desk.notify("b", BOTH, **keyed(5))) == ["b/ann", "b/bob"]
    assert brief(desk.cancel(recipients=["ann"], **keyed(4))) == ["tombstoned"]
    assert brief(desk.cancel(recipients=["ann"], **keyed(6))) == ["notice.withdrawn", "recipients.cancelled"]


def test_it_unfolds_and_hands_the_notice_over(desk):
    desk.notify("a", BOTH, fold_key="f", channels=["email"])
    desk.notify("b", BOTH, fold_key="f")
    assert brief(desk.cancel("a", recipients=["ann"])[:1], "title", "count") == [("notice.changed", "Title of b", 1)]
    assert brief(desk.claim() + desk.claim("a/bob/email"), "title") == [
        ("delivery.granted", "Title of b"),
        ("delivery.granted", "Title of a"),
    ]
    desk.report(ok=True)
    assert brief(desk.cancel("b", recipients=["ann"]))[:2] == ["notice.withdrawn", "delivery.recall"]


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_notice_may_be_dropped_while_a_request_that_left_it_is_open(desk, order):
    for request_id in order:
        desk.notify(request_id, BOTH, fold_key="f", ttl={"a": "300d", "b": "1h"}[request_id])
    desk.cancel("a", recipients=["ann"])
    assert brief(desk.advance("40d"), "recipient") == [("settled",), ("notice.removed", "ann")]
    assert [(one.request.request_id, one.taken_back.cause) for one in desk.requests_for().requests] == [
        ("a", "recipients")
    ]
    assert {outcome.get("recipient") for outcome in desk.cancel("a")} == {None, "bob"}


def test_it_is_always_answered(desk):
    desk.notify("a", BOTH)
    desk.cancel("a", recipients=["ann"])
    answers = desk.cancel("a", recipients=["ann"]) + desk.cancel("a", recipients=["cy"])
    desk.cancel("a")
    answers += desk.cancel("a", recipients=["bob"])
    assert brief(answers, "reason") == [("ignored", "duplicate"), ("ignored", "unknown"), ("ignored", "settled")]


@pytest.mark.parametrize(
    ("recipients", "message"),
    [([], "must name someone"), ("ann", "must be a valid list"), ([""], "must be text"), (range(10_001), "10000")],
)
def test_a_list_that_cannot_be_used_cancels_nothing(desk, recipients, message):
    desk.notify("a")
    (rejected,) = desk.cancel("a", recipients=recipients)
    assert rejected["message"].startswith("recipients") and message in rejected["message"]
    assert desk.inbox().unread == 1
