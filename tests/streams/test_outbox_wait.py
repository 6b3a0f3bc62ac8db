"""What a notices task holds back until a relay has answered, with the relay's ticks written by the test."""

import pytest

from holdback.schemas.jsontext import loads
from holdback.schemas.times import format_time
from holdback.schemas.topics import Side
from holdback.streams.task import Task
from holdback.tables.header import read_header
from tests.support.notices import Desk, assert_everything_is_dropped, brief


class OutboxDesk(Desk):
    def announce(self, max_wait="10s"):
        return self.send("tick", max_wait=max_wait)

    def ask(self, after="0s"):
        """Returns what the tick caused, which should be nothing while the wait lasts."""
        return self.advance(after) + self.send("tick", waiting=True)

    def answer(self, asked_ms=None):
        return self.send("tick", max_wait="10s", relayed=format_time(asked_ms or self.now_ms))

    def queue(self, request_id="a"):
        self.advance("1ms")
        self.notify(request_id, channels=["email"])
        assert brief(self.answer()) == ["notice.shown", "delivery.queued"]


@pytest.fixture(params=[False, True], ids=["steady", "crashing"])
def desk(request):
    desk = OutboxDesk(crashing=request.param)
    desk.announce()
    return desk


@pytest.mark.parametrize("delay", ["0s", "1h"])
def test_a_cancellation_that_the_relay_publishes_after_the_due_time_still_tells_nobody(desk, delay):
    assert brief(desk.notify("a", delay=delay) + desk.notify("b", delay=delay)) == ["accepted"] * 2
    assert desk.ask("2h") == []
    assert brief(desk.cancel("a"), "told") == [("cancelled", 0)]
    assert brief(desk.answer(), "notice_id") == [("notice.shown", "b/ann")]


def test_an_answer_frees_only_what_was_due_when_it_was_asked_for(desk):
    desk.notify("early", delay="1s")
    desk.notify("late", delay="2s")
    desk.ask("1s")
    asked_ms = desk.now_ms
    desk.advance("5s")
    assert brief(desk.answer(asked_ms), "notice_id") == [("notice.shown", "early/ann")]


def test_a_replacement_wins_too_and_so_does_a_cancellation_within_send_after(desk):
    desk.notify("old", supersede_key="k", occurred_at="2026-01-01T00:00:00Z", delay="1m")
    desk.notify("mail", channels=["email"], send_after="1m")
    desk.answer()
    assert desk.ask("2m") == []
    desk.notify("new", supersede_key="k", occurred_at="2026-01-01T00:00:01Z")
    desk.cancel("mail")
    assert brief(desk.answer(), "notice_id") == [("notice.shown", "new/ann")]


def test_a_claim_waits_for_a_relay_that_is_more_than_a_second_behind(desk):
    for request_id in "abc":
        desk.queue(request_id)
    desk.advance("1s")
    assert brief(desk.claim("a/ann/email")) == ["delivery.granted"]
    desk.advance("1ms")
    assert desk.claim("b/ann/email") + desk.claim("c/ann/email") == []
    desk.cancel("b")
    assert brief(desk.answer(), "delivery_id", "sender") == [
        ("delivery.refused", "b/ann/email", "one"),
        ("delivery.granted", "c/ann/email", "one"),
    ]


def test_a_claim_that_waited_long_is_refused_and_its_delivery_offered_again(desk):
    desk.queue()
    desk.advance("2s")
    desk.claim()
    desk.advance("31s")
    assert brief(desk.answer(), "reason", "attempt") == [("delivery.refused", "late", 1), ("delivery.queued", 1)]
    assert brief(desk.claim(), "attempt") == [("delivery.granted", 1)]


def test_a_request_whose_ttl_ends_while_it_waits_is_never_shown(desk):
    desk.notify("a", ttl="5s")
    desk.advance("5s")
    assert brief(desk.answer(), "reason") == [("settled", "expired")]
    assert desk.history("a").why_untold == "expired_before_dispatch"
    desk.announce(0)
    assert_everything_is_dropped(desk)


def test_the_wait_runs_out_and_nothing_waits_again_until_a_relay_is_heard(desk):
    desk.notify("a")
    assert [desk.ask("1s") for _ in range(10)] == [[]] * 10
    assert brief(desk.ask("1s")) == ["notice.shown"]
    assert brief(desk.notify("b")) == ["accepted", "notice.shown"]
    desk.announce()
    assert brief(desk.notify("c")) == ["accepted"]


def test_neither_time_with_no_worker_nor_a_relays_backlog_uses_up_the_wait(desk):
    desk.notify("a")
    assert desk.ask() + desk.ask("5d") == []
    for _ in range(30):
        assert desk.ask("1s") + desk.announce() == []


def test_a_worker_with_an_outbox_waits_before_any_relay_has_been_heard():
    desk = Desk()
    desk.notify("a", delay="1h")
    due_ms = desk.now_ms + 3_600_000
    assert loads(Task(Side.NOTICES, desk.store).wanted_tick(due_ms)) == {"type": "tick"}
    waiting = Task(Side.NOTICES, desk.store, outbox_wait_ms=1000)
    assert (waiting.wanted_tick(due_ms - 1), loads(waiting.wanted_tick(due_ms))["waiting"]) == (None, True)


def test_an_outbox_that_was_removed_is_forgotten_at_a_restart_once_the_wait_has_run_out():
    desk = OutboxDesk()
    desk.announce("1s")
    desk.notify("a")
    assert Task(Side.NOTICES, desk.store).waits_for_outbox
    assert brief(desk.ask() + desk.ask("1s")) == ["notice.shown"]
    assert read_header(desk.store).outbox.ran_out
    assert Task(Side.NOTICES, desk.store).outbox is None
    assert not Task(Side.NOTICES, desk.store, outbox_wait_ms=1000).outbox.ran_out
