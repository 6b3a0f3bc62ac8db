import pytest

from tests.support.notices import brief


@pytest.fixture
def granted(desk):
    desk.notify("a", channels=["email"])
    desk.claim()
    return desk


@pytest.fixture
def recalled(granted):
    granted.report(ok=True, handle="m1")
    granted.cancel("a")
    return granted


def shown(desk):
    (delivery,) = desk.history("a").notices[0].deliveries
    return delivery.state, delivery.maybe_sent, delivery.recall and (delivery.recall.state, delivery.recall.error)


def test_a_recall_is_only_requested_until_a_sender_reports_on_it(recalled):
    recalled.advance("1d")
    assert shown(recalled) == ("recalled", False, ("requested", None))


@pytest.mark.parametrize(("before", "title"), [("", "Title of a"), ("a", "Title of b")])
def test_a_folded_notice_is_recalled_under_the_title_that_was_sent(desk, before, title):
    for request_id in "abc":
        desk.notify(request_id, channels=["email"], fold_key="f")
    for request_id in before:
        desk.cancel(request_id)
    desk.claim()
    desk.report(ok=True)
    outcomes = [outcome for request_id in "abc" for outcome in desk.cancel(request_id)]
    assert [one["title"] for one in outcomes if one["type"] == "delivery.recall"] == [title]


def test_each_report_moves_the_recall_and_done_is_final(recalled):
    for report, outcome, recall in [
        ({"ok": False, "error": "503"}, ("recall.pending", "503"), ("pending", "503")),
        ({"ok": False, "error": "503"}, ("ignored", "duplicate"), ("pending", "503")),
        ({"ok": False, "error": "410", "permanent": True}, ("recall.failed", "410"), ("failed", "410")),
        ({"ok": True}, ("recall.done", None), ("done", None)),
        ({"ok": False, "error": "410", "permanent": True}, ("ignored", "duplicate"), ("done", None)),
    ]:
        assert brief(recalled.report_recall(**report), "error", "reason") == [outcome]
        assert shown(recalled)[2] == recall


def test_a_report_on_a_recall_that_was_never_asked_for_is_unknown(granted):
    granted.report(ok=True)
    answers = granted.report_recall(ok=True) + granted.report_recall(1, "b/ann/email", ok=True)
    granted.cancel("a")
    answers += granted.report_recall(2, ok=True) + granted.report_recall(ok=True, maybe_sent=True)
    assert brief(answers, "reason") == [("ignored", "unknown")] * 4


def test_a_delivery_that_went_out_twice_is_not_done_until_both_are_recalled(granted):
    granted.advance(90)
    granted.claim()
    granted.report(2, ok=True, handle="m2")
    granted.report(1, ok=True, handle="m1")
    granted.cancel("a")
    granted.report_recall(1, ok=True)
    assert shown(granted) == ("recalled", False, ("requested", None))
    granted.report_recall(2, ok=True)
    assert shown(granted) == ("recalled", False, ("done", None))


@pytest.mark.parametrize(
    "steps",
    [
        lambda d: d.cancel("a") + d.advance(60),
        lambda d: d.advance(61) + d.cancel("a"),
        lambda d: d.advance(91) + d.cancel("a"),
        lambda d: d.advance(91) + d.claim() + d.cancel("a") + d.report(2, ok=False),
        lambda d: d.advance(91) + d.claim() + d.report(2, ok=False, permanent=True) + d.cancel("a"),
        lambda d: d.report(ok=False, maybe_sent=True) + d.cancel("a"),
        lambda d: d.cancel("a") + d.report(ok=False, maybe_sent=True),
    ],
    ids=["granted", "retrying", "queued", "granted again", "failed", "answer lost", "answer lost afterwards"],
)
def test_what_may_have_been_sent_says_so_and_is_recalled_without_its_wording(granted, steps):
    outcomes = steps(granted) + granted.advance("1d")
    ended, recall = [one for one in outcomes if one.get("maybe_sent")]
    assert ended["type"] in ("delivery.cancelled", "delivery.failed")
    assert brief([recall], "attempt", "handle", "title") == [("delivery.recall_if_sent", 1, None, None)]
    assert shown(granted)[1:] == (True, ("requested", None))
    assert brief(granted.report_recall(ok=True), "maybe_sent") == [("recall.done", True)]
    assert shown(granted)[1:] == (True, ("done", None))


@pytest.mark.parametrize("wait", [0, 61, 91])
def test_a_failure_however_late_settles_that_nothing_was_sent(granted, wait):
    granted.advance(wait)
    granted.report(ok=False)
    assert brief(granted.cancel("a"), "maybe_sent")[2:] == [("delivery.cancelled",)]
    assert shown(granted) == ("cancelled", False, None)


def test_what_may_have_been_sent_is_not_recalled_when_its_request_only_settles(granted):
    granted.retire()
    assert brief(granted.advance("1d"), "maybe_sent") == [("delivery.cancelled", True)]


def test_a_report_on_the_recall_with_no_handle_does_not_count_for_the_one_with_a_handle(granted):
    granted.cancel("a")
    granted.advance(60)
    granted.report(ok=True, handle="m1")
    granted.report_recall(ok=True, maybe_sent=True)
    assert shown(granted) == ("recalled", False, ("requested", None))
