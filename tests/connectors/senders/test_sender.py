"""The claim protocol, against the real notices agent on the embedded log."""

import threading
import time
from collections import Counter
from datetime import timedelta

import pytest

from holdback.client.client import Client
from holdback.connectors.senders import claims, queues
from holdback.connectors.senders.providers import WebhookProvider
from holdback.schemas.topics import Topic
from holdback.streams.bus import DeliveryError
from holdback.streams.clock import wall_ms
from holdback.streams.scheduler import Scheduler
from tests.support.connectors import supervised
from tests.support.local import eventually
from tests.support.providers import Reply
from tests.support.sending import Tenant


class Intercepted(Client):
    """Calls `before` and `after` around the first send of an event of one type."""

    def __init__(self, bus, type, before=lambda: None, after=lambda: None):
        super().__init__(bus)
        self.type, self.before, self.after = type, before, after

    def send(self, *events):
        if all(event.type != self.type for event in events):
            return super().send(*events)
        self.type = None
        self.before()
        super().send(*events)
        return self.after()


def titles(hook, type="notice.delivered"):
    return [request.json["data"]["title"] for request in list(hook.requests) if request.json["type"] == type]


def broker_down():
    raise DeliveryError("the broker is down")


def test_a_cancel_that_beats_the_claim_sends_nothing(runtime, acme, hook, sender):
    with supervised(sender(hook), Intercepted(runtime.bus, "delivery.claim", before=lambda: acme.cancel("r1"))):
        acme.notify("r1")
        acme.wait_for("delivery.refused")
    assert hook.requests == []


def test_claims_that_wait_in_a_lane_do_not_stop_other_tenants(runtime, client, acme, hook, sender, monkeypatch):
    def postponed():
        return sum(status.lag for status in runtime.statuses())

    crowd = acme.notification("crowd", recipients=[f"member-{n}" for n in range(1000)], channels=[])
    with supervised(sender(hook, concurrency=2), client):
        with monkeypatch.context() as long_work:
            long_work.setattr(Scheduler, "run_lanes", lambda _: time.sleep(0.01))
            client.send(acme.notification("few", recipients=list("abcde")), crowd)
            eventually(lambda: acme.outcomes("delivery.queued") and postponed() == 2)
            (other := Tenant(client, "other")).notify("urgent")
            other.wait_for("delivery.sent", timeout_s=20)
            assert (titles(hook), postponed()) == (["urgent"], 2)
        eventually(lambda: len(acme.outcomes("delivery.sent")) == 5)
    assert titles(hook) == ["urgent", *["few"] * 5]


def test_a_grant_is_dropped_when_its_withdrawal_has_arrived_too(runtime, acme, hook, sender):
    def cancel():
        acme.cancel("r1")
        runtime.drain()

    with supervised(sender(hook), Intercepted(runtime.bus, "delivery.claim", after=cancel)):
        acme.notify("r1")
        acme.wait_for("delivery.cancelled")
    assert len(acme.outcomes("delivery.granted")) == 1
    assert hook.requests == []


def test_wording_that_was_redacted_after_the_grant_is_not_sent(runtime, client, acme, hook, sender):
    def redact():
        client.send({"type": "redact", "tenant": "acme", "request_id": "r1"})
        runtime.drain()

    with supervised(sender(hook), Intercepted(runtime.bus, "delivery.claim", after=redact)):
        acme.notify("r1", title="Secret", body="Secret", data={"a": "Secret"})
        acme.wait_for("delivery.sent")
    assert acme.wait_for("delivery.granted")["title"] == "Secret"
    assert b"Secret" not in hook.requests[0].body


def test_a_grant_to_another_sender_is_not_acted_on(runtime, client, acme, hook, sender):
    rival = {"type": "delivery.claim", "tenant": "acme", "delivery_id": "r1/ann/out", "sender": "rival"}
    with supervised(sender(hook), Intercepted(runtime.bus, "delivery.claim", before=lambda: client.send(rival))):
        acme.notify("r1")
        acme.notify("other channel", channels=["sms"])
        acme.notify("r2")
        acme.wait_for("delivery.sent", "r2")
    assert titles(hook) == ["r2"]


@pytest.mark.parametrize(("waited_s", "clock_error_s"), [(61, 0), (61, -3600), (0, 61)])
def test_an_expired_grant_is_not_used_whatever_this_machines_clock_says(
    client, acme, hook, sender, monkeypatch, waited_s, clock_error_s
):
    made = claims.Claim
    monkeypatch.setattr(claims, "wall_ms", lambda: wall_ms() + 1000 * (waited_s + clock_error_s))
    monkeypatch.setattr(claims, "_ANSWER_WITHIN_S", 600)
    monkeypatch.setattr(claims, "Claim", lambda made_s: made(made_s - waited_s))
    with supervised(sender(hook), client):
        acme.notify("r1")
        [result] = eventually(lambda: acme.outcomes("delivery.result", topic=Topic.NOTICES))
    assert (result["ok"], result["permanent"]) == (False, False)
    assert hook.requests == []


def test_behind_a_slow_provider_only_what_is_being_sent_is_claimed(client, acme, hook, sender):
    answer = threading.Event()
    hook.respond = lambda request: answer.wait(60) and None
    acme.notify("r1", recipients=[f"user{n}" for n in range(50)])
    with supervised(sender(hook, concurrency=3, timeout="50s"), client):
        eventually(lambda: len(hook.requests) == 3)
        acme.cancel("r1")
        eventually(lambda: len(acme.outcomes("delivery.cancelled")) == 47)
        answer.set()
        eventually(lambda: len(titles(hook, "notice.recalled")) == 3)
    assert len(titles(hook)) == len(acme.outcomes("delivery.granted")) == 3


def test_nothing_is_claimed_during_a_retry_after_and_the_retry_keeps_its_id(client, acme, hook, sender):
    hook.respond = lambda request: Reply(429, headers={"Retry-After": "2"}) if len(hook.requests) == 1 else None
    with supervised(sender(hook), client):
        acme.notify("r1")
        eventually(lambda: acme.outcomes("delivery.result", topic=Topic.NOTICES))
        client.send(acme.notification("r2"), acme.notification("r3"), acme.cancellation("r2"))
        eventually(lambda: len(acme.outcomes("delivery.sent")) == 2)
    first, *later = hook.requests
    assert sorted(titles(hook)) == ["r1", "r1", "r3"]
    assert all(request.at - first.at >= 2 for request in later)
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 2
    assert {grant["delivery_id"]: grant["attempt"] for grant in acme.outcomes("delivery.granted")} == {
        "r1/ann/out": 2,
        "r3/ann/out": 1,
    }


def test_a_grant_that_arrives_during_a_retry_after_is_handed_back(runtime, client, acme, hook, sender):
    delayed = []

    class SlowSecondClaim(Client):
        def send(self, *events):
            if events[0].type == "delivery.claim":
                delayed.extend(events[1:])
                events = events[:1]
            super().send(*events)

    hook.respond = lambda request: Reply(429, headers={"Retry-After": "600"})
    client.send(acme.notification("r1"), acme.notification("r2"))
    runtime.drain()
    with supervised(sender(hook), SlowSecondClaim(runtime.bus)):
        eventually(lambda: acme.outcomes("delivery.result", "r1", Topic.NOTICES))
        client.send(*delayed)
        [result] = eventually(lambda: acme.outcomes("delivery.result", "r2", Topic.NOTICES))
    assert 400 < result["retry_after"] <= 600
    assert titles(hook) == ["r1"]


def test_after_a_pause_one_message_tries_the_provider_first(client, acme, hook, sender):
    hook.respond = lambda request: Reply(429, headers={"Retry-After": "1"})
    with supervised(sender(hook), client):
        acme.notify("r1")
        eventually(lambda: acme.outcomes("delivery.result", topic=Topic.NOTICES))
        acme.notify("r2", recipients=list("abcdef"))
        eventually(lambda: len(hook.requests) >= 3)
        hook.respond = lambda request: None
        eventually(lambda: len(acme.outcomes("delivery.sent")) == 7)
    assert hook.requests[2].at - hook.requests[1].at >= 1


def test_slow_failing_and_faulty_deliveries_hold_up_no_other(client, acme, hook, sender, monkeypatch):
    over, send = threading.Event(), WebhookProvider.send
    replies = {"slow": lambda: over.wait(60) and None, "down": lambda: Reply(500), "gone": lambda: Reply(410)}
    hook.respond = lambda request: replies.get(request.json["data"]["title"], lambda: None)()
    monkeypatch.setattr(
        WebhookProvider,
        "send",
        lambda self, grant, deadline: {}[0] if grant.title == "bug" else send(self, grant, deadline),
    )
    client.send(*map(acme.notification, ("slow", "down", "gone", "bug", "fine")))
    with supervised(sender(hook, concurrency=1, timeout="2s"), client):
        acme.wait_for("delivery.sent", "fine")
    over.set()
    assert [
        (each["error"], each["permanent"]) for each in acme.outcomes("delivery.result", topic=Topic.NOTICES)[:4]
    ] == [
        ("no complete answer within 2 s", False),
        ("HTTP 500 Internal Server Error", False),
        ("HTTP 410 Gone", True),
        ("the sender failed unexpectedly: KeyError", False),
    ]


@pytest.mark.parametrize("lost", ["delivery.claim", "delivery.result"])
def test_losing_the_broker_neither_strands_nor_repeats_a_delivery(runtime, client, acme, hook, sender, lost):
    connector = sender(hook)
    acme.notify("r1")
    with pytest.raises(DeliveryError), supervised(connector, Intercepted(runtime.bus, lost, before=broker_down)) as run:
        run.exception(60)
    with supervised(connector, client):
        assert acme.wait_for("delivery.sent")["attempt"] == 1
    assert titles(hook) == ["r1"]


def test_a_recall_is_retried_across_restarts_until_it_is_taken_and_then_never_again(client, acme, hook, sender):
    hook.respond = lambda request: Reply(500) if request.json["type"] == "notice.recalled" else None
    with supervised(sender(hook), client):
        acme.notify("r1")
        acme.wait_for("delivery.sent")
        acme.cancel("r1")
        acme.notify("r2")
        acme.wait_for("delivery.sent", "r2")
        eventually(lambda: len(titles(hook, "notice.recalled")) >= 2)
    assert len({each.headers["webhook-id"] for each in hook.requests if each.json["type"] == "notice.recalled"}) == 1
    assert acme.wait_for("recall.pending")["error"] == "HTTP 500 Internal Server Error"
    assert acme.outcomes("recall.done") == []
    hook.respond, hook.requests = lambda request: None, []
    for request_id in ("r3", "r4"):
        with supervised(sender(hook), client):
            acme.notify(request_id)
            acme.wait_for("delivery.sent", request_id)
    assert (titles(hook, "notice.recalled"), titles(hook)) == (["r1"], ["r3", "r4"])
    assert len(acme.outcomes("recall.done", "r1")) == 1


def test_a_recall_that_has_failed_for_too_long_is_reported_as_failed(client, acme, hook, sender, monkeypatch):
    monkeypatch.setattr("holdback.connectors.senders.sender.RECALL_FOR", timedelta(0))
    hook.respond = lambda request: Reply(503) if request.json["type"] == "notice.recalled" else None
    with supervised(sender(hook), client):
        acme.notify("r1")
        acme.wait_for("delivery.sent")
        acme.cancel("r1")
        assert acme.wait_for("recall.failed")["error"] == "HTTP 503 Service Unavailable"


def test_a_recall_waits_neither_for_a_backlog_nor_for_sends_that_hang(client, acme, hook, sender, monkeypatch):
    monkeypatch.setattr(queues, "MAX_ENTRIES", 10)
    over = threading.Event()
    hook.respond = lambda request: request.json["data"]["title"] == "bulk" and over.wait(60) and None
    with supervised(sender(hook, concurrency=2, timeout="50s"), client):
        acme.notify("r1")
        acme.wait_for("delivery.sent")
        acme.notify("bulk", recipients=[f"user{n}" for n in range(300)])
        eventually(lambda: len(hook.requests) == 3)
        acme.cancel("r1")
        acme.wait_for("recall.done", timeout_s=30)
        assert len(hook.requests) == 4
        over.set()


def test_tenants_take_turns(runtime, client, hook, sender):
    for name, size in (("bulk", 200), ("small", 3)):
        Tenant(client, name).notify(name, recipients=[f"user{n}" for n in range(size)])
        runtime.drain()
    with supervised(sender(hook, concurrency=1), client):
        eventually(lambda: len(hook.requests) >= 6)
    assert sorted(titles(hook)[:6]) == ["bulk"] * 3 + ["small"] * 3


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_bulk_recall_leaves_room_for_another_tenants_deliveries(client, acme, hook, sender, concurrency):
    over, other = threading.Event(), Tenant(client, "other")
    hook.respond = lambda request: request.json["type"] == "notice.recalled" and over.wait(60) and None
    with supervised(sender(hook, concurrency=concurrency, timeout="50s"), client):
        acme.notify("bulk", recipients=list("abcdefgh"))
        eventually(lambda: len(acme.outcomes("delivery.sent")) == 8)
        acme.cancel("bulk")
        eventually(lambda: len(titles(hook, "notice.recalled")) == concurrency)
        other.notify("r1", recipients=list("abc"))
        eventually(lambda: len(other.outcomes("delivery.sent")) == 3, 20)
        assert len(titles(hook, "notice.recalled")) == concurrency
        over.set()
        eventually(lambda: len(acme.outcomes("recall.done")) == 8)


def test_a_recall_that_is_refused_for_good_is_reported_and_dropped(client, acme, hook, sender):
    hook.respond = lambda request: Reply(404) if request.json["type"] == "notice.recalled" else None
    with supervised(sender(hook), client):
        acme.notify("r1")
        acme.wait_for("delivery.sent")
        acme.cancel("r1")
        assert acme.wait_for("recall.failed")["error"] == "HTTP 404 Not Found"
    with supervised(sender(hook), client):
        acme.notify("r2")
        acme.wait_for("delivery.sent", "r2")
    assert titles(hook, "notice.recalled") == ["r1"]


def test_stopping_cuts_off_a_hung_send_and_reports_it(client, acme, hook, sender):
    over = threading.Event()
    hook.respond = lambda request: over.wait(120) and None
    with supervised(sender(hook, timeout="50s"), client):
        acme.notify("r1")
        eventually(lambda: hook.requests)
    over.set()
    [result] = acme.outcomes("delivery.result", topic=Topic.NOTICES)
    assert (result["ok"], result["error"]) == (False, "the sender was stopped")
    assert result["maybe_sent"]


def test_senders_that_come_and_go_send_a_backlog_once_however_little_of_it_fits(client, hook, sender, monkeypatch):
    monkeypatch.setattr(queues, "MAX_ENTRIES", 10)
    hook.respond = lambda request: time.sleep(0.01)
    tenants = [Tenant(client, f"tenant{n}") for n in range(4)]
    for tenant in tenants:
        tenant.notify("r1", recipients=[f"user{n}" for n in range(40)])
    for until in (40, 100):
        with supervised(sender(hook), client):
            eventually(lambda: len(hook.requests) >= until - 20)  # noqa: B023
            with supervised(sender(hook), client):
                eventually(lambda: len(hook.requests) >= until)  # noqa: B023
    with supervised(sender(hook), client):
        eventually(lambda: all(len(tenant.outcomes("delivery.sent")) == 40 for tenant in tenants))
    assert Counter(Counter(request.headers["webhook-id"] for request in hook.requests).values()) == {1: 160}
