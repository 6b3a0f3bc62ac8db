"""`send_at`, the default `ttl`, and `unless_read`."""

import pytest

from tests.support.notices import brief, when


def test_send_at_shows_the_notice_then_and_its_ttl_counts_from_then(desk):
    assert brief(desk.notify("a", send_at=when("366d"), ttl="1h", channels=["email"])) == ["accepted"]
    assert brief(desk.advance("366d"), "at") == [("notice.shown", when("366d")), ("delivery.queued", when("366d"))]
    assert brief(desk.advance("1h") + desk.claim(), "reason") == [("delivery.refused", "expired")]


def test_a_send_at_that_has_passed_means_now(desk):
    assert brief(desk.notify("a", send_at="2020-01-01T00:00:00Z", ttl=1)) == ["accepted", "notice.shown"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"send_at": when("367d")}, "send_at: is more than a year ahead"),
        ({"send_at": when(9), "delay": 9}, "send_at: stands in place of delay"),
        ({"send_at": "2026-06-01T09:00:00"}, "send_at: must be an RFC 3339 time with its offset"),
        ({"unless_read": "yes"}, "unless_read: must be a valid boolean"),
    ],
)
def test_what_cannot_be_honoured_is_rejected(desk, fields, message):
    (rejected,) = desk.notify("a", **fields)
    assert rejected["message"].startswith(message)


def test_with_no_ttl_a_request_lasts_30_days_beyond_its_waits(desk):
    desk.notify("a", channels=["email"], delay="45d", send_after="35d")
    assert brief(desk.advance("200d"), "at")[:3] == [
        ("notice.shown", when("45d")),
        ("delivery.queued", when("80d")),
        ("settled", when(f"{110 * 24 + 1}h")),
    ]


@pytest.mark.parametrize(
    "steps",
    [
        lambda d, remind: remind() + d.cancel("a"),
        lambda d, remind: d.cancel("a") + remind(),
        lambda d, remind: remind() + d.cancel(supersede_key="k", occurred_at=when(2)),
        lambda d, remind: remind() + d.cancel("a", recipients=["ann"]),
        lambda d, remind: remind() + d.notify("b", ["bob"], supersede_key="k", occurred_at=when(2), ttl=1),
    ],
    ids=["cancelled", "tombstoned", "by key", "by recipient", "replaced"],
)
def test_what_was_taken_back_stays_so_if_it_is_published_again_before_it_was_due(desk, steps):
    def remind():
        return desk.notify("a", send_at=when("365d"), supersede_key="k", occurred_at=when(1))

    steps(desk, remind)
    desk.advance("364d")
    assert brief(remind(), "reason") == [("ignored", "duplicate")]
    assert desk.advance("29d") == []
    assert [one.taken_back is not None for one in desk.requests_for().requests] == [True]


def test_a_redaction_outlasts_a_years_wait(desk):
    desk.redact("a")
    desk.notify("a", send_at=when("365d"))
    assert brief(desk.advance("365d"), "title") == [("notice.shown", None)]


def test_reading_cancels_what_waits_and_recalls_nothing(desk):
    desk.notify("a", ["ann", "bob"], channels=["email", "slack", "sms"], unless_read=True)
    desk.claim()
    desk.report(ok=True)
    desk.claim("a/ann/slack")
    desk.report(1, "a/ann/slack", ok=False)
    assert brief(desk.read("a/ann"), "channel", "reason") == [
        ("notice.read",),
        ("delivery.cancelled", "slack", "read"),
        ("delivery.cancelled", "sms", "read"),
    ]
    assert brief(desk.advance("1h") + desk.claim("a/bob/sms")) == ["delivery.granted"]


@pytest.mark.parametrize(("unless_read", "queued"), [(True, ["bob"]), (False, ["ann", "bob"])])
def test_reading_within_send_after_queues_nothing(desk, unless_read, queued):
    desk.notify("a", ["ann", "bob"], channels=["email"], send_after="10m", unless_read=unless_read)
    desk.read("a/ann")
    assert [outcome["recipient"] for outcome in desk.advance("1h")] == queued


def test_an_attempt_that_fails_after_the_reading_is_not_tried_again(desk):
    desk.notify("a", channels=["email"], unless_read=True)
    desk.claim()
    assert brief(desk.read("a/ann")) == ["notice.read"]
    assert brief(desk.advance("1h"), "reason", "maybe_sent") == [("delivery.cancelled", "read", True)]
    assert brief(desk.cancel("a")) == ["cancelled", "notice.withdrawn", "delivery.recall_if_sent"]
