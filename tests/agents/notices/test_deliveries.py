import pytest

from tests.support.notices import brief, when


@pytest.fixture
def granted(desk):
    desk.notify("a", channels=["email"])
    desk.claim()
    return desk


def test_a_grant_names_its_sender_and_carries_the_notice_as_it_then_stands(desk):
    desk.notify("a", [{"id": "ann", "to": {"email": "ann@example.com"}}], channels=["email"], fold_key="f", body="B")
    desk.notify("b", fold_key="f")
    desk.advance(5)
    assert brief(desk.claim(), "sender", "attempt", "expires_at", "to", "title", "body", "count") == [
        ("delivery.granted", "one", 1, when(65), "ann@example.com", "Title of a", "B", 2)
    ]


def test_only_a_queued_delivery_is_granted(granted):
    claims = granted.claim(sender="two") + granted.claim(sender="one")
    granted.report(ok=False)
    claims += granted.claim()
    granted.report(ok=True)
    claims += granted.claim()
    assert brief(claims, "sender", "reason") == [
        ("delivery.refused", "two", "granted"),
        ("delivery.refused", "one", "granted"),
        ("delivery.refused", "one", "retrying"),
        ("delivery.refused", "one", "sent"),
    ]


def test_a_claim_that_follows_a_cancellation_is_refused(desk):
    desk.notify("a", channels=["email"])
    desk.cancel("a")
    assert brief(desk.claim(), "reason") == [("delivery.refused", "cancelled")]


def test_a_claim_for_no_known_delivery_is_still_answered(desk):
    assert brief(desk.claim("x/a%2Fb%252F/email"), "notice_id", "recipient", "channel", "reason") == [
        ("delivery.refused", "x/a%2Fb%252F", "a/b%2F", "email", "unknown")
    ]
    assert brief(desk.claim("nonsense"), "reason", "delivery_id") == [("ignored", "unknown", "nonsense")]


def test_nothing_is_granted_or_queued_again_once_the_ttl_has_ended(desk):
    desk.notify("a", channels=["email", "slack"], ttl=20)
    desk.claim()
    desk.report(ok=False)
    assert desk.advance(20) == []
    assert brief(desk.claim("a/ann/slack"), "reason") == [("delivery.refused", "expired")]
    assert brief(desk.advance("2h")) == ["settled", "delivery.cancelled", "delivery.cancelled"]


def test_a_good_result_ends_the_grant(granted):
    assert brief(granted.report(ok=True), "attempt") == [("delivery.sent", 1)]
    assert granted.advance("1d") == []


def test_a_send_that_finishes_after_a_cancellation_is_recorded_and_recalled(granted):
    assert brief(granted.cancel("a")) == ["cancelled", "notice.withdrawn"]
    assert brief(granted.report(ok=True, handle="m1"), "handle") == [("delivery.sent",), ("delivery.recall", "m1")]


def test_a_send_that_finishes_after_settlement_is_not_recalled(granted):
    assert brief(granted.retire()) == ["settled"]
    assert brief(granted.report(ok=True)) == ["delivery.sent"]


def test_the_wait_doubles_from_30_seconds_and_the_eighth_failure_is_final(granted):
    for attempt, wait_s in enumerate([30, 60, 120, 240, 480, 960, 1920], start=1):
        assert granted.report(attempt, ok=False) + granted.advance(wait_s - 0.001) == []
        assert brief(granted.advance(0.001) + granted.claim(), "attempt") == [
            ("delivery.queued", attempt + 1),
            ("delivery.granted", attempt + 1),
        ]
    assert brief(granted.report(8, ok=False, error="busy"), "attempt", "error") == [("delivery.failed", 8, "busy")]
    assert granted.advance("1d") == []


@pytest.mark.parametrize("wait", [0, 5, "10m"])
def test_retry_after_replaces_the_wait(granted, wait):
    outcomes = granted.report(ok=False, retry_after=wait) + granted.advance("1d")
    assert brief(outcomes, "at") == [("delivery.queued", when(wait))]


def test_a_grant_with_no_result_counts_as_a_failed_attempt(granted):
    assert brief(granted.advance("1h"), "at", "attempt") == [("delivery.queued", when(90), 2)]
    for _ in range(7):
        granted.claim()
        last = granted.advance("1h")
    assert brief(last, "attempt", "error") == [("delivery.failed", 8, "the grant expired with no result")]


def test_a_permanent_failure_is_final_and_its_error_is_kept_short(granted):
    assert brief(granted.report(ok=False, permanent=True, error="e" * 800_000), "error") == [
        ("delivery.failed", "e" * 1000)
    ]
    assert brief(granted.cancel("a")) == ["cancelled", "notice.withdrawn"]


@pytest.mark.parametrize("close", [lambda d: d.cancel("a"), lambda d: d.retire()], ids=["withdrawn", "settled"])
@pytest.mark.parametrize("permanent", [False, True])
def test_an_attempt_that_fails_after_the_notice_closed_is_cancelled(granted, close, permanent):
    close(granted)
    assert brief(granted.report(ok=False, permanent=permanent)) == ["delivery.cancelled"]
    assert granted.advance("1d") == []


def test_a_cancellation_during_the_wait_sends_nothing_more(granted):
    granted.report(ok=False, retry_after="10m")
    assert brief(granted.cancel("a")) == ["cancelled", "notice.withdrawn", "delivery.cancelled"]
    assert granted.advance("1d") == []


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda d: d.advance(61),
        lambda d: d.advance(91),
        lambda d: d.advance(91) + d.claim(),
        lambda d: d.advance(91) + d.claim() + d.report(2, ok=False, permanent=True),
    ],
    ids=["retrying", "queued", "granted again", "failed"],
)
def test_a_good_result_that_comes_late_is_still_sent(granted, meanwhile):
    meanwhile(granted)
    assert brief(granted.report(1, ok=True), "attempt") == [("delivery.sent", 1)]
    assert brief(granted.advance("1d") + granted.claim()) == ["delivery.refused"]


def test_a_late_good_result_for_a_cancelled_delivery_is_recalled(granted):
    granted.cancel("a")
    granted.advance(60)
    assert brief(granted.report(ok=True, handle="m1"), "handle") == [("delivery.sent",), ("delivery.recall", "m1")]


@pytest.mark.parametrize("cancel_first", [False, True])
def test_two_attempts_that_both_went_out_are_both_recalled(granted, cancel_first):
    granted.advance(90)
    granted.claim(sender="two")
    granted.report(2, ok=True, handle="m2")
    steps = [lambda: granted.report(1, ok=True, handle="m1"), lambda: granted.cancel("a")]
    outcomes = [outcome for step in (steps[::-1] if cancel_first else steps) for outcome in step()]
    assert [(o["attempt"], o["handle"]) for o in outcomes if o["type"] == "delivery.recall"] == [(2, "m2"), (1, "m1")]


def test_two_attempts_with_one_handle_are_one_message(granted):
    granted.advance(90)
    granted.claim()
    granted.report(2, ok=True, handle="m")
    assert brief(granted.report(1, ok=True, handle="m"), "reason") == [("ignored", "duplicate")]


def test_a_repeated_or_outdated_result_changes_nothing(granted):
    granted.report(ok=False)
    granted.advance(29)
    answers = granted.report(ok=False, retry_after="1h")
    assert brief(granted.advance(1) + granted.claim()) == ["delivery.queued", "delivery.granted"]
    answers += granted.report(1, ok=False, permanent=True)
    assert brief(granted.report(2, ok=True)) == ["delivery.sent"]
    answers += granted.report(2, ok=True) + granted.report(2, ok=False)
    assert brief(answers, "reason") == [("ignored", "duplicate")] * 4


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({}, ("delivery.queued", when(90))),
        ({"retry_after": 100}, ("delivery.queued", when(170))),
        ({"permanent": True}, ("delivery.failed", when(70))),
    ],
)
def test_a_failure_reported_after_its_grant_expired_is_heeded(granted, result, expected):
    granted.advance(70)
    assert brief(granted.report(ok=False, **result) + granted.advance("1h"), "at") == [expected]


def test_a_result_for_an_attempt_that_was_never_granted_is_unknown(desk):
    desk.notify("a", channels=["email"])
    answers = desk.report(0, ok=True) + desk.report(1, ok=True) + desk.report(1, "b/ann/email", ok=True)
    assert brief(answers, "reason") == [("ignored", "unknown")] * 3
    assert brief(desk.claim()) == ["delivery.granted"]
