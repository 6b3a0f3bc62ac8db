"""Seeded runs, judged only by what was sent and what was published."""

import itertools
import random
from collections import Counter, defaultdict

import pytest

from holdback.agents.context import Budget
from holdback.schemas.times import format_time, parse_duration, parse_time, to_ms
from tests.support.notices import Desk, assert_everything_is_dropped, when

PEOPLE = ["ann", "bob", "cy"]


def play(desk, seed, steps=150):
    """Act at random, and yield the fields of each notification or cancellation (or None) with the step's outcomes."""
    chance = random.Random(seed)

    def recent(kind, field):
        return chance.choice([o[field] for o in desk.log[-40:] if o["type"] == kind][-4:] or ["none"])

    for step in range(steps):
        request_id, fields = f"r{chance.randint(max(step - 12, 0), step + 2)}", None
        keyed = {"supersede_key": chance.choice("jk"), "occurred_at": when(chance.randint(0, step))}
        (action,) = chance.choices(
            ["notify", "cancel", "cancel key", "read", "redact", "retire", "claim", "report", "recall", "wait"],
            [30, 14, 4, 5, 2, 1, 20, 12, 3, 12],
        )
        some = {"recipients": chance.sample(PEOPLE, chance.randint(1, 2))} if chance.random() < 0.4 else {}
        if action == "notify":
            fields = {
                "definition": chance.choice(["review", "review", "mention"]),
                "fold_key": chance.choice([None, "f", "f"]),
                "channels": chance.sample(["email", "slack"], chance.randint(0, 2)),
                **chance.choice([{}, {}, {}, {}, {}, {"delay": 40}, {"send_at": format_time(desk.now_ms + 40_000)}]),
                "unless_read": chance.random() < 0.3,
                "send_after": chance.choice([0, 0, 40]),
                "ttl": chance.choice(["90s", "1h", "30d", "200d"]),
                **(keyed if chance.random() < 0.3 else {}),
            }
            fields["recipients"] = chance.sample(PEOPLE, chance.randint(1, 3))
            outcomes = desk.notify(**(fields := fields | {"request_id": request_id}))
        elif action == "report":
            delivery_id, ok = recent("delivery.granted", "delivery_id"), chance.random() < 0.5
            outcomes = desk.report(chance.choice([1, 1, 2]), delivery_id, ok=ok, handle=str(step))
        elif action == "recall":
            outcomes = desk.report_recall(1, recent("delivery.recall", "delivery_id"), ok=chance.random() < 0.5)
        elif action == "cancel key":
            outcomes = desk.cancel(**(fields := keyed | some))
        elif action == "cancel":
            request_id = chance.choice(
                [request_id, recent("accepted", "request_id"), recent("delivery.granted", "owner")]
            )
            outcomes = desk.cancel(**(fields := {"request_id": request_id} | some))
        else:
            method, argument = {
                "redact": (desk.redact, request_id),
                "retire": (desk.retire, "review"),
                "read": (desk.read, recent("notice.shown", "notice_id")),
                "claim": (desk.claim, recent("delivery.queued", "delivery_id")),
                "wait": (desk.advance, chance.choice([10, 35, 35, 61, 61, "2h", "20d"])),
            }[action]
            outcomes = method(argument)
        yield fields, outcomes


@pytest.mark.parametrize("seed", range(25))
def test_unread_always_equals_a_recount(seed):
    desk, unread = Desk(), defaultdict(set)

    def recount(outcomes):
        for outcome in outcomes:
            if outcome["type"].startswith("notice."):
                notices = unread[outcome["recipient"]]
                if outcome["type"] == "notice.shown":
                    notices.add(outcome["notice_id"])
                elif outcome["type"] != "notice.changed":
                    notices.discard(outcome["notice_id"])
                assert outcome["unread"] == len(notices), outcome

    for step, (_, outcomes) in enumerate(play(desk, seed)):
        recount(outcomes)
        inbox = desk.inbox(PEOPLE[step % 3], limit=200)
        listed = {notice.notice_id for notice in inbox.notices if not notice.read and "withdrawn" not in notice.labels}
        assert (inbox.unread, listed) == (len(listed), unread[inbox.recipient])
    recount(desk.advance("300d"))
    assert set(unread) == set(PEOPLE) and not any(unread.values())
    assert_everything_is_dropped(desk)


def test_nothing_is_granted_after_a_withdrawal_and_all_that_was_sent_is_recalled():
    seen = Counter()
    for seed in range(100, 140):
        desk, expiry_ms, withdrawn, unrecalled = Desk(), {}, set(), defaultdict(set)
        for fields, outcomes in play(desk, seed):
            for outcome in outcomes:
                kind, at_ms = outcome["type"], to_ms(parse_time(outcome["at"]))
                notice_id, send = outcome.get("notice_id"), (outcome.get("channel"), outcome.get("attempt"))
                seen[kind, notice_id in withdrawn] += 1
                if kind == "accepted":
                    start_ms = to_ms(parse_time(fields["send_at"])) if "send_at" in fields else at_ms
                    expiry_ms[outcome["request_id"]] = start_ms + to_ms(parse_duration(fields["ttl"]))
                elif kind in ("cancelled", "superseded"):
                    expiry_ms.pop(outcome["request_id"], None)
                elif kind == "notice.shown":
                    assert at_ms < expiry_ms[outcome["owner"]]
                    withdrawn.discard(notice_id)
                    unrecalled.pop(notice_id, None)
                elif kind == "notice.withdrawn":
                    withdrawn.add(notice_id)
                elif kind in ("delivery.queued", "delivery.granted"):
                    assert notice_id not in withdrawn, (seed, outcome)
                    if kind == "delivery.granted":
                        assert outcome["owner"] in expiry_ms, (seed, outcome)
                        assert outcome["count"] > 1 or at_ms < expiry_ms[outcome["owner"]], (seed, outcome)
                elif kind == "delivery.sent":
                    unrecalled[notice_id].add(send)
                elif kind == "delivery.recall_if_sent":
                    assert notice_id in withdrawn and outcome["title"] is None, (seed, outcome)
                elif kind == "delivery.recall":
                    assert notice_id in withdrawn, (seed, outcome)
                    unrecalled[notice_id].remove(send)
            assert not any(unrecalled[notice_id] for notice_id in withdrawn), seed
    # The runs must reach the races that the property is about.
    for case in (("delivery.granted", False), ("delivery.refused", True), ("delivery.sent", True)):
        assert seen[case] >= 10, seen


def test_nobody_gets_a_request_after_it_was_taken_back_from_them_or_a_delivery_after_reading():
    seen = Counter()
    for seed in range(300, 330):
        desk, barred, unless_read, spared = Desk(), defaultdict(set), {}, set()
        for fields, outcomes in play(desk, seed):
            for outcome in outcomes:
                kind, notice_id = outcome["type"], outcome.get("notice_id")
                if kind == "accepted":
                    barred[outcome["request_id"]].clear()
                    unless_read[outcome["request_id"]] = fields["unless_read"]
                elif kind == "recipients.cancelled" and outcome["reason"] == "cancellation":
                    barred[outcome["request_id"]].update(fields["recipients"])
                elif kind in ("notice.shown", "notice.changed", "delivery.granted"):
                    assert outcome["recipient"] not in barred[outcome["owner"]] or outcome.get("withdrawn"), seed
                if kind == "notice.shown":
                    spared.discard(notice_id)
                elif kind == "notice.read" and unless_read[notice_id.partition("/")[0]]:
                    spared.add(notice_id)
                elif kind in ("delivery.queued", "delivery.granted"):
                    assert notice_id not in spared, (seed, outcome)
                seen[kind, outcome.get("reason")] += 1
    for case in (("recipients.cancelled", "cancellation"), ("recipients.cancelled", "tombstone")):
        assert seen[case] >= 10, seen
    assert seen["delivery.cancelled", "read"] >= 5, seen


@pytest.mark.parametrize("seed", range(400, 410))
def test_the_lists_for_support_agree_with_what_was_sent_and_published(seed):
    desk, named, went_out = Desk(), {}, defaultdict(set)
    for step, (fields, outcomes) in enumerate(play(desk, seed)):
        for outcome in outcomes:
            if outcome["type"] == "delivery.sent":
                went_out[outcome["notice_id"].partition("/")[0]].add(outcome["delivery_id"])
        if fields and "definition" in fields and outcomes[-1]["type"] != "ignored":
            named[fields["request_id"]] = fields["recipients"]
            went_out.pop(fields["request_id"], None)
        if step % 10:
            continue
        pages = {name: desk.recipients_of(name) for name in named}
        kept = {name: page for name, page in pages.items() if page and page.totals}
        for name, page in kept.items():
            statuses = Counter(channel.status for fate in page.recipients for channel in fate.channels)
            assert statuses == +Counter(page.totals.deliveries)
            if page.request.state in ("accepted", "dispatched") and not page.request.removed:
                assert [fate.recipient for fate in page.recipients] == sorted(named[name])
                assert statuses["sent"] == len(went_out[name])
        for person in PEOPLE:
            expected = [name for name, page in kept.items() if person in [fate.recipient for fate in page.recipients]]
            listed = [one.request.request_id for one in desk.requests_for(person, limit=200).requests]
            assert sorted(listed) == sorted(expected)


@pytest.mark.parametrize("seed", range(200, 205))
def test_a_random_run_is_the_same_however_it_is_sliced_and_restarted(seed):
    steady, shaken = Desk(), Desk(Budget(rows=1 + seed % 5), crashing=True)
    assert list(play(steady, seed)) == list(play(shaken, seed))
    assert steady.rows() == shaken.rows()
    assert steady.advance("300d") == shaken.advance("300d")


def random_events(chance, count):
    """Notifications and cancellations at different times, on few enough names that they meet."""
    events = []
    for second in chance.sample(range(100), count):
        key, timing = chance.choice(["j", "j", "j", "k", None]), {"occurred_at": when(second)}
        some = {"recipients": chance.choice([None, None, ["ann"], ["bob"]])}
        if chance.random() < 0.55:
            fields = {
                "definition": "d",
                "recipients": ["ann", "bob"],
                "title": "t",
                "fold_key": chance.choice(["f", None]),
            }
            events.append(("notification", {"request_id": f"r{len(events)}", "supersede_key": key, **timing, **fields}))
        elif key and chance.random() < 0.5:
            events.append(("cancellation", {"supersede_key": key, **timing, **some}))
        else:
            events.append(("cancellation", {"request_id": f"r{chance.randrange(count)}", **some}))
    return events


def should_be_live(events, recipient=None):
    """A request is live unless it was cancelled by id, or anything occurred later under its key.

    For a `recipient`, the cancellations that name them count too.
    """
    events = [event for event in events if event[0] == "notification" or event[1]["recipients"] in (None, [recipient])]
    named = {fields.get("request_id") for kind, fields in events if kind == "cancellation"}
    return {
        request["request_id"]
        for kind, request in events
        if kind == "notification"
        and request["request_id"] not in named
        and not any(
            other.get("supersede_key") == request["supersede_key"] and other["occurred_at"] > request["occurred_at"]
            for _, other in events
            if other.get("supersede_key")
        )
    }


def assert_leaves_live(order, events):
    desk = Desk()
    for kind, fields in order:
        desk.send(kind, **fields)
    accepted = {o["request_id"] for o in desk.log if o["type"] == "accepted"}
    closed = {o["request_id"] for o in desk.log if o["type"] in ("cancelled", "superseded")}
    assert accepted - closed == should_be_live(events), order
    for recipient in ("ann", "bob"):
        live, expected = (
            [one for one in desk.inbox(recipient).notices if not one.labels],
            should_be_live(events, recipient),
        )
        assert sum(notice.count for notice in live) == len(expected), order
        assert {notice.owner for notice in live} <= expected, order


@pytest.mark.parametrize("seed", range(12))
def test_every_arrival_order_leaves_the_same_requests_live(seed):
    events = random_events(random.Random(seed), 5)
    for order in itertools.permutations(events):
        assert_leaves_live(order, events)


@pytest.mark.parametrize("seed", range(8))
def test_so_do_shuffles_of_longer_histories_with_repeats(seed):
    chance = random.Random(seed)
    events = random_events(chance, 20)
    for _ in range(15):
        order = events + chance.sample(events, 5)
        chance.shuffle(order)
        assert_leaves_live(order, events)
