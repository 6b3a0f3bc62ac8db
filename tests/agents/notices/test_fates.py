"""What each request did for each recipient, as support sees it."""

import pytest

from holdback.agents.context import Budget
from tests.support.notices import Desk, when


@pytest.fixture
def desk():
    return Desk()


def keyed(second, key="k"):
    return {"supersede_key": key, "occurred_at": when(second)}


def at(time):
    return time and time.isoformat().replace("+00:00", "Z")


def test_every_request_that_named_a_recipient_is_listed_with_why(desk):
    desk.notify("shown", fold_key="f")
    desk.notify("folded", fold_key="f")
    desk.notify("delayed", delay="9d")
    desk.cancel("tombstoned")
    desk.notify("tombstoned")
    desk.notify("replaced", delay="9d", **keyed(2))
    desk.notify("for bob", ["bob"], **keyed(3))
    desk.notify("outdated", **keyed(1))
    desk.notify("expired", delay=9, ttl=9)
    desk.notify("retired", delay=9, definition="old")
    desk.retire("old")
    desk.notify("cancelled for ann", ["ann", "bob"], delay=9)
    desk.cancel("cancelled for ann", recipients=["ann"])
    desk.notify("shown late", delay=9)
    desk.advance("2h")
    expected = [
        ("shown late", None, None),
        ("cancelled for ann", "cancelled_before_dispatch", None),
        ("retired", "retired_before_dispatch", None),
        ("expired", "expired_before_dispatch", None),
        ("outdated", "superseded_on_arrival", "for bob"),
        ("replaced", "superseded_before_dispatch", "for bob"),
        ("tombstoned", "tombstoned", None),
        ("delayed", "delayed", None),
        ("folded", None, "shown"),
        ("shown", None, None),
    ]
    for limit in (1, 3, 10):
        listed, after = [], None
        while True:
            page = desk.requests_for(after=after, limit=limit)
            listed += page.requests
            if (after := page.next) is None:
                break
        assert [
            (one.request.request_id, one.why_untold, one.folded_into or one.request.superseded_by) for one in listed
        ] == expected
    assert page.complete_since is None


def test_a_request_that_is_shown_at_once_stores_nothing_more_for_the_list(desk):
    desk.notify("a", ["needle"])
    assert {key[:1] for key in desk.rows() if b"needle" in key} == {b"s", b"n", b"i", b"u"}


def test_a_closed_request_keeps_its_recipients_but_not_their_addresses(desk):
    desk.cancel("b")
    for request_id in "ab":
        desk.notify(request_id, [{"id": "ann", "to": {"email": "ann@example.com"}}], channels=["email"], delay=9)
    desk.cancel("a")
    assert (len(desk.requests_for().requests), desk.copies_of("ann@example.com")) == (2, 0)


def test_totals_cover_every_channel_of_every_recipient_whatever_the_search(desk):
    desk.notify("first", ["folds"], fold_key="f")
    people = ["sent", "recalled", "failed", "Silent", "queued", "stopped", "folds"]
    desk.notify("a", people, channels=["email"], fold_key="f")
    for name in people[:4]:
        desk.claim(f"a/{name}/email")
    for name in people[:3]:
        desk.report(1, f"a/{name}/email", ok=name != "failed", permanent=True)
    desk.cancel("a", recipients=["recalled", "Silent", "stopped"])
    desk.report_recall(1, "a/recalled/email", ok=False, permanent=True, error="410")
    desk.advance(60)
    page = desk.recipients_of("a", senders=[], search="sI")
    assert page.totals.model_dump() == {
        "told": 7,
        "folded": 1,
        "untold": 0,
        "deliveries": {"waiting": 1, "sent": 2, "stopped": 1, "failed": 1, "maybe_sent": 1},
        "recalls": {"requested": 1, "pending": 0, "done": 0, "failed": 1},
        "no_sender": ["email"],
    }
    assert [(one.recipient, one.channels[0].status) for one in page.recipients] == [("Silent", "maybe_sent")]
    assert [desk.recipients_of("a", senders=known).totals.no_sender for known in (["email"], None)] == [[], []]


@pytest.mark.parametrize(
    ("fields", "then", "status", "reason"),
    [
        ({"delay": 9}, None, "waiting", "delay"),
        ({"delay": 9, "ttl": 9}, None, "stopped", "expired"),
        ({"send_after": 9}, None, "waiting", "send_after"),
        ({"send_after": 9, "ttl": 9}, None, "stopped", "expired"),
        ({"send_after": 9, "unless_read": True}, lambda d: d.read("a/ann"), "stopped", "read"),
        ({"unless_read": True}, lambda d: d.read("a/ann") + d.cancel("a"), "stopped", "read"),
        ({"unless_read": True}, lambda d: d.retire() + d.read("a/ann"), "stopped", "retired"),
        ({"send_after": 9}, lambda d: d.cancel("a"), "stopped", "taken_back"),
        ({"ttl": 9}, lambda d: d.advance(9), "stopped", "expired"),
        ({}, lambda d: d.claim() + d.cancel("a"), "waiting", "granted"),
        ({}, lambda d: d.claim() + d.report(ok=False), "waiting", "retrying"),
    ],
)
def test_a_channel_says_what_it_waits_for_or_what_stopped_it(desk, fields, then, status, reason):
    desk.notify("a", channels=["email"], **fields)
    if then:
        then(desk)
    page = desk.recipients_of("a")
    assert [(one.status, one.reason) for one in page.recipients[0].channels] == [(status, reason)]
    assert {name: count for name, count in page.totals.deliveries.items() if count} == {status: 1}


@pytest.mark.parametrize(
    ("steps", "cancelled", "ignored", "note"),
    [
        ("notify cancel cancel", 1, 2, "1"),
        ("notify key cancel", 1, 2, "1"),
        ("cancel cancel notify", 0, None, "0"),
        ("key key notify", 0, None, "0"),
        ("cancel cancel", 0, None, "0"),
        ("notify retire cancel", None, 2, None),
    ],
)
def test_the_time_of_a_cancellation_is_that_of_the_one_that_counted(desk, steps, cancelled, ignored, note):
    for second, step in enumerate(steps.split()):
        {
            "notify": lambda _: desk.notify("a", **keyed(1)),
            "cancel": lambda note: desk.cancel("a", note=note),
            "key": lambda note: desk.cancel(note=note, **keyed(2)),
            "retire": lambda _: desk.retire(),
        }[step](str(second))
        desk.advance(1)
    history = desk.history("a")
    times = [None if second is None else when(second) for second in (cancelled, ignored)]
    assert [at(history.cancelled_at), at(history.cancellation_ignored_at), history.note] == [*times, note]


def test_the_lists_can_be_read_between_any_two_slices():
    desk = Desk(Budget(rows=1))
    write, seen = desk.store.write, set()

    def write_and_look(writes):
        write(writes)
        for request_id in "abc":
            desk.recipients_of(request_id)
        for name in ("ann", "bob"):
            listed = desk.requests_for(name).requests
            assert len({one.request.request_id for one in listed}) == len(listed)
            seen.update(one.why_untold for one in listed)

    desk.store.write = write_and_look
    for request_id, delay in ("a", 0), ("b", 5), ("c", 9):
        desk.notify(request_id, ["ann", "bob"], fold_key="f", channels=["email"], delay=delay)
    desk.cancel("c")
    desk.advance(5)
    desk.cancel("a", recipients=["ann"])
    desk.advance("100d")
    assert seen == {None, "delayed", "dispatching", "cancelled_before_dispatch"}
