from collections import Counter

from holdback.agents.context import Budget
from holdback.streams.driver import Driver
from holdback.tables.rocks import RocksStore
from tests.support.notices import Desk, assert_everything_is_dropped, brief


def test_every_step_for_10_000_recipients_is_sliced_and_the_wording_is_stored_once():
    desk = Desk(Budget(rows=2000))
    desk.notify("a", range(10_000), title="WORDING", channels=["email"], send_after=1)
    assert desk.copies_of("WORDING") == 1
    desk.advance(1)
    desk.redact("a")
    assert desk.cancel("a")[0]["told"] == 10_000
    assert_everything_is_dropped(desk)
    per_recipient = ["shown", "changed", "withdrawn", "removed"]
    assert Counter(brief(desk.log)) == {
        **dict.fromkeys(["accepted", "redacted", "cancelled"], 1),
        **{f"notice.{kind}": 10_000 for kind in per_recipient},
        **dict.fromkeys(["delivery.queued", "delivery.cancelled"], 10_000),
    }
    assert max(max(len(batch.writes), len(batch.outputs)) for batch in desk.batches) < 2020
    assert max(len(value or b"") for batch in desk.batches for _, value in batch.writes) < 2000


def test_taking_back_from_many_recipients_is_sliced():
    desk = Desk(Budget(rows=200))
    desk.notify("a", range(2000), delay=1)
    assert desk.cancel("a", recipients=range(2000), note="x" * 16_000)[0]["count"] == 2000
    assert desk.advance(1) == [] and desk.history("a").why_untold == "cancelled_for_each"
    assert max(len(value or b"") for batch in desk.batches for _, value in batch.writes) < 2000
    assert_everything_is_dropped(desk)
    assert max(len(batch.writes) for batch in desk.batches) < 240


def test_retiring_many_requests_that_share_a_notice_is_sliced():
    desk = Desk(Budget(rows=50))
    for number in range(300):
        desk.notify(number, fold_key="f")
    assert Counter(brief(desk.retire())) == {"settled": 300}
    assert max(len(batch.writes) for batch in desk.batches) < 60
    assert max(len(value) for value in desk.rows().values()) < 300


def test_outcomes_and_rows_do_not_depend_on_where_a_slice_or_crash_falls(tmp_path):
    def run(desk):
        desk.cancel("a", recipients=range(0, 220, 2))
        desk.notify("a", range(201), fold_key="f", channels=["email"], delay=1, send_after=1, ttl="1h")
        desk.cancel("a", recipients=range(0, 201, 5))
        desk.notify("b", range(150, 250), fold_key="f", channels=["slack"], delay=2)
        desk.notify("c", range(100), fold_key="f", delay=3)
        desk.advance(3)
        desk.cancel("c", recipients=range(50, 160))
        desk.redact("b")
        desk.advance("3h")
        desk.cancel("c")
        desk.retire()
        rows = desk.rows()
        assert_everything_is_dropped(desk)
        desk.store.close()
        return desk.log, rows

    expected = run(Desk())
    assert run(Desk(Budget(rows=1), crashing=True)) == expected
    assert run(Desk(Budget(rows=37), crashing=True, store=RocksStore(tmp_path))) == expected


def test_the_largest_request_fits_in_every_row_and_outcome():
    def longest(number):
        return f"{number:03}".ljust(512, "\x01")

    desk, channels = Desk(), [longest(number) for number in range(32)]
    recipients = [{"id": longest(number), "to": dict.fromkeys(channels, longest(0))} for number in range(3)]
    names = dict.fromkeys(["tenant", "definition", "fold_key"], longest(0))
    outcomes = desk.notify("/" * 512, recipients, channels=channels, title="\x01" * 16_384, **names)
    delivery = {"tenant": longest(0), "delivery_id": outcomes[2]["delivery_id"]}
    later = desk.send("delivery.claim", sender=longest(0), **delivery)
    later += desk.send("delivery.result", attempt=1, ok=True, handle="\x01" * 16_384, **delivery)
    assert brief(later) == ["delivery.granted", "delivery.sent"]
    assert "delivery.recall" in brief(desk.cancel("/" * 512, tenant=longest(0), note="\x01" * 16_384))


def test_the_public_driver_keeps_a_delay_between_runs(tmp_path):
    event = {"type": "notification", "tenant": "t", "request_id": 1, "definition": "d", "recipients": [2], "title": "x"}
    with Driver(tmp_path) as driver:
        assert brief(driver.send(event | {"delay": "10m"})) == ["accepted"]
    with Driver(tmp_path) as driver:
        assert brief(driver.advance("10m"), "notice_id", "seq") == [("notice.shown", "1/2", 2)]
