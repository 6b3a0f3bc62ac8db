import pytest

from holdback.agents.records import views
from holdback.agents.records.state import RecordTables, Rule
from holdback.agents.records.views.records import MAX_EXAMINED
from holdback.schemas.codec import encode
from holdback.schemas.topics import Side
from holdback.streams.driver import ManualLog
from holdback.tables.table import Transaction

DAY_MS = 86_400_000


class Ledger:
    def __init__(self, **settings):
        self.log = ManualLog()
        self.store = self.log.stores[Side.RECORDS]
        self.command("rule.put", settings=settings)

    def send(self, kind, **fields):
        list(self.log.feed(encode({"type": kind, "rule": "r", **fields})))

    def command(self, kind, **fields):
        self.send(kind, actor="ana", **fields)

    def listing(self, name, ids, **fields):
        ids = list(ids)
        self.send("listing.start", listing=name, watermark=name, **fields)
        for start in range(0, len(ids), 5000):
            self.send("listing.page", listing=name, records=[{"id": each} for each in ids[start : start + 5000]])
        self.send("listing.end", listing=name, count=len(ids), complete=True)

    def ids(self, selection, **options):
        return [record.id for record in views.records(self.store, "r", selection, **options).records]

    def every_page(self, selection, **options):
        pages = [views.records(self.store, "r", selection, **options)]
        while pages[-1].next is not None:
            pages.append(views.records(self.store, "r", selection, cursor=pages[-1].next, **options))
        return pages


class Counting:
    """Counts the rows that are read through it, and has no way to write."""

    def __init__(self, store):
        self.store, self.rows = store, 0

    def get(self, key):
        self.rows += 1
        return self.store.get(key)

    def scan(self, start, end, limit):
        found = self.store.scan(start, end, limit)
        self.rows += len(found)
        return found


def hold_of(size):
    ledger = Ledger(deletion_delay=0)
    ledger.listing("all", (f"{number:06}" for number in range(size)), adopt=True)
    ledger.send("truncate", batch="night")
    return ledger


@pytest.fixture(scope="module")
def large():
    return hold_of(12_000)


def test_a_holds_page_reads_as_many_rows_however_large_the_hold(large):
    def rows_read(ledger, size):
        store = Counting(ledger.store)
        assert views.stop(store, "r", 1).hold.still_waiting == views.rule(store, "r").counts.held == size
        assert len(views.records(store, "r", "held", hold=1).records) == 50
        assert len(views.records(store, "r", "held", hold=1, cursor=str(size - 200)).records) == 50
        return store.rows

    assert rows_read(large, 12_000) == rows_read(hold_of(1000), 1000) < 1500


def test_a_search_examines_a_bounded_number_of_rows_and_goes_on_from_its_cursor(large):
    pages = large.every_page("held", search="11999")
    assert [page.examined for page in pages] == [MAX_EXAMINED, MAX_EXAMINED, 2000]
    assert [[record.id for record in page.records] for page in pages] == [[], [], ["011999"]]


def test_a_page_of_large_records_ends_early_and_loses_none():
    ledger = Ledger()
    for number in range(40):
        ledger.send("change", id=f"{number:02}", data={"text": "x" * 250_000})
    pages = ledger.every_page("all")
    assert len(pages) > 1
    assert [record.id for page in pages for record in page.records] == [f"{number:02}" for number in range(40)]


@pytest.mark.parametrize("limit", [1, 3, 10, 11])
@pytest.mark.parametrize("selection", ["all", "waiting", "held"])
def test_paging_gives_each_record_once_and_no_empty_last_page(selection, limit):
    pages = hold_of(10).every_page(selection, limit=limit)
    assert [record.id for page in pages for record in page.records] == [f"{number:06}" for number in range(10)]
    assert len(pages) == -(-10 // limit)


def test_a_hold_tells_what_came_back_and_what_arrived_since():
    ledger = Ledger()
    ledger.listing("all", range(40), adopt=True)
    for number in range(10):
        ledger.send("deletion", id=number, batch="night" if number < 7 else "noon")
    ledger.send("tick", at="2026-01-01T00:01:00Z")
    ledger.send("change", id=0)
    ledger.command("keep", ids=["1"])
    ledger.send("deletion", id=30)
    ledger.send("tick", at="2026-01-01T00:02:00Z")
    ledger.send("deletion", id=31)

    view = views.stop(ledger.store, "r", 1)
    assert view.finding.waiting == 10
    assert (view.hold.still_waiting, view.hold.no_longer_waiting, view.hold.arrived_since) == (8, 2, 2)
    assert [(group.batch, group.records) for group in view.hold.evidence] == [("night", 5), ("noon", 3), (None, 1)]
    held = views.records(ledger.store, "r", "held")
    assert [(record.id, record.deletion.counted) for record in held.records[-2:]] == [("9", True), ("30", False)]
    assert (held.total, ledger.ids("waiting")[-1]) == (9, "31")


def test_the_records_of_a_hold_that_has_ended_are_not_the_next_holds():
    ledger = hold_of(10)
    ledger.command("discard", stop_id=1)
    assert len(ledger.ids("held", hold=2)) == 10
    with pytest.raises(views.Missing, match="not an open hold"):
        ledger.ids("held", hold=1)


def test_withdrawals_leave_the_chart_when_they_stop_counting():
    ledger = Ledger(deletion_delay=0)
    for number, hour in enumerate(("00", "00", "06")):
        ledger.listing(f"l{number}", range(number, 50), at=f"2026-01-01T{hour}:00:00Z")
        ledger.send("deletion", id=number)
    assert [bucket.count for bucket in views.rule(ledger.store, "r").recent] == [2, 1]
    later = views.rule(ledger.store, "r", ledger.log.clock_ms + DAY_MS - 1)
    assert ([bucket.count for bucket in later.recent], later.counts.recent) == ([1], 1)


def test_each_selection_holds_its_records_with_the_reason():
    ledger = Ledger(deletion_delay=0, natural_key=["sku"])
    ledger.send("change", id="failed", data={"sku": 1})
    ledger.send("change", id="twin", data={"sku": 1})
    for name in ("gone", "missing"):
        ledger.send("change", id=name)
    ledger.send("deletion", id="gone", batch="night")
    ledger.listing("monday", ["failed", "twin"], at="2026-01-02T00:00:00Z")
    ledger.send("receipt", id="failed", seq=1, ok=False, error="no room")

    def only(selection):
        (record,) = views.records(ledger.store, "r", selection).records
        assert record == views.record(ledger.store, "r", record.id)
        return record

    assert (only("failed").id, only("failed").error) == ("failed", "no room")
    assert (only("duplicate").id, only("duplicate").duplicate_of) == ("twin", "failed")
    assert (only("withdrawn").deletion.batch, only("withdrawn").withdrawal.restorable_until.day) == ("night", 31)
    assert (only("marked").mark.observation.listing, only("marked").mark.grace_ends_at.day) == ("monday", 4)


def test_a_rule_shows_its_listings_and_its_repair():
    ledger = Ledger(deletion_delay=0)
    ledger.listing("monday", range(20))
    ledger.send("deletion", id=3, batch="night")
    ledger.command("repair", batches=["night"])
    ledger.send("listing.start", listing="tuesday", watermark="t")
    ledger.send("listing.page", listing="tuesday", records=[{"id": 1}])
    view = views.rule(ledger.store, "r")
    assert (view.last_listing.listing, view.last_listing.received) == ("monday", 20)
    assert (view.open_listing.listing, view.open_listing.received, view.open_listing.ended_at) == ("tuesday", 1, None)
    assert (view.repair.awaiting, view.repair.left) == ("listing", 1)


@pytest.mark.parametrize(
    ("search", "found"),
    [("CAFÉ", ["escaped", "plain"]), ('5" nail', ["quoted"]), ("QUOT", ["quoted"]), ("null", []), ("a/b", ["escaped"])],
)
def test_a_search_ignores_case_and_how_the_json_was_escaped(search, found):
    ledger = Ledger()
    list(ledger.log.feed(rb'{"type":"change","rule":"r","id":"escaped","data":{"name":"caf\u00e9 a\/b"}}'))
    ledger.send("change", id="plain", data={"name": "Café"})
    ledger.send("change", id="quoted", data={"name": '5" nail'})
    ledger.send("change", id="bare")
    assert ledger.ids("all", search=search) == found


@pytest.mark.parametrize("cursor", ["x", "-1", "9" * 30, "²"])
def test_a_cursor_from_elsewhere_is_refused(cursor):
    with pytest.raises(views.BadCursor):
        Ledger().ids("waiting", cursor=cursor)


def test_a_hold_has_the_rules_last_thirty_days_and_a_quiet_day_keeps_its_size():
    ledger = Ledger(deletion_delay=0)
    ledger.listing("all", range(100), adopt=True)
    ledger.send("deletion", id=0, at="2026-02-01T10:00:00Z")
    ledger.send("change", id="new", at="2026-02-03T10:00:00Z")
    ledger.send("truncate", at="2026-02-04T10:00:00Z")
    days = views.stop(ledger.store, "r", 1, ledger.log.clock_ms + DAY_MS).days
    figures = [(day.size, day.deletions, day.withdrawn) for day in days]
    assert figures == [(100, 0, 0)] * 25 + [(99, 1, 1), (99, 0, 0), (100, 0, 0), (100, 100, 0), (100, 0, 0)]
    assert (f"{days[0].at:%m-%d}", f"{days[-1].at:%m-%d}") == ("01-07", "02-05")


def test_a_large_batch_is_counted_exactly_behind_more_small_ones_than_are_read():
    ledger = Ledger(deletion_delay=0, max_count=0)
    for number in range(600):
        ledger.send("deletion", id=number, batch=f"tx-{number}" if number < 300 else "migration")
    hold = views.stop(ledger.store, "r", 1).hold
    assert (hold.evidence[0].batch, hold.evidence[0].records, hold.exact) == ("migration", 300, True)
    assert (hold.held, hold.sampled, hold.causes) == (600, 499, None)


def test_a_hold_without_counts_by_group_says_that_its_evidence_is_only_the_oldest():
    store = hold_of(300).store
    tables = RecordTables(Transaction(store))
    tables.rules.edit(("r",), Rule).grouped_through = 0
    store.write(tables.txn.drain())
    hold = views.stop(store, "r", 1).hold
    assert (hold.exact, hold.sampled, [group.batch for group in hold.evidence]) == (False, 200, ["night"])


def test_a_guarded_name_that_no_record_has_is_pointed_out():
    ledger = Ledger(guard_fields=["User ID", "mial", "rare", "address.city", "*"])
    ledger.send("change", id="no data")
    assert views.rule(ledger.store, "r").unmatched_guard_fields == []
    ledger.send("change", id="a", data={"userId": 1, "mail": "a@b", "address": {"city": "Oslo"}})
    ledger.send("change", id="z", data={"rare": None})
    assert views.rule(ledger.store, "r").unmatched_guard_fields == ["mial", "address.city"]
    ledger.listing("large", range(3000))
    views.rule(counting := Counting(ledger.store), "r")
    assert counting.rows < 2000
