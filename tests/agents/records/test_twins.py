import pytest

from holdback.agents.records.spellings import index_keys, lookup_keys
from holdback.agents.records.state import RecordTables, Row, Rule
from holdback.schemas.topics import Side
from holdback.tables.table import Transaction
from tests.support.records import ids

GUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
RESPELLED = [str(int(id)) for id in ids(100)]


def match(old, new):
    return bool(set(lookup_keys(old)) & set(index_keys(new)))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(
            ("17", each)
            for each in ("0017", "17.0", "17,00", "'17", '="0017"', "+17", " 17\u00a0", "\uff11\uff17", "\u0661\u0667")
        ),
        *(("1234567", each) for each in ("1,234,567", "1.234.567", "1 234 567", "1'234'567", "12,34,567.00")),
        ("1000", "1,000"),
        ("1000", "1.000"),
        ("12E3", "1.20E+04"),
        ("1.10", "1.1"),
        ("A-007", "a7"),
        ("Ada Lovelace", "ada  lovelace"),
        ("Zoë", "Zoe\u0308"),
        ("Zoë", "ZoÃ«"),
        ("Zoë", "\ufeffZOE"),
        ("a@b.org", "a%40b.org"),
        ("R&D", "R&amp;D"),
        *((GUID, each) for each in (f"{{{GUID.upper()}}}", GUID.replace("-", ""), f"urn:uuid:{GUID}")),
        ("+1 (555) 010-0199", "15550100199"),
        ("012-34-5678", "12345678"),
        ("007|2|eu", "7|2.0|EU"),
        ("2024-01-05", "1/5/2024"),
        ("2024-01-05", "05.01.24"),
        ("2024-01-05", "2024-01-05 00:00:00"),
        ("SEPT2", "2-Sep"),
    ],
)
def test_two_spellings_match_either_way(one, other):
    assert match(one, other)
    assert match(other, one)


@pytest.mark.parametrize(
    "short",
    [
        "1234567890123450000",
        "1234567890123460000",
        "1234567890123456768",
        "1.2345678901234568e+18",
        "1.23457E+18",
        "1.23e18",
    ],
)
def test_a_long_number_matches_what_is_left_of_it(short):
    assert match("1234567890123456789", short)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("17", "170"),
        ("1.5", "15"),
        ("-5", "5"),
        ("101-23", "10-123"),
        ("1|23", "12|3"),
        ("A+", "A"),
        ("2024-01-05", "2024-05-01"),
        ("1234567890123456781", "1234567890123456789"),
        ("202401150012", "202401200000"),
        ("काम", "कम"),
        ("--", ".."),
    ],
)
def test_other_ids_do_not(one, other):
    assert not match(one, other)
    assert not match(other, one)


def warnings(rig):
    rig.wait("1s")
    return [(each["kind"], each["count"], each["sample"]) for each in rig.states[-1].get("warnings", ())]


def test_one_twin_is_alerted_once_and_warned_of_until_the_original_has_gone(listed):
    export = ["7", *ids(7), *ids(9, 100)]
    alert = listed.listing(export).one("alert")
    assert (alert["kind"], alert["count"], alert["limit"], alert["sample"]) == ("ids_respelled", 1, 2, ["007", "7"])
    listed.wait("24h")
    assert listed.listing(export).of("alert") == []
    assert warnings(listed) == [("ids_respelled", 1, ["007", "7"])]
    assert listed.wait("25h").ids("withdrawn") == ["007", "008"]
    listed.listing(export)
    assert warnings(listed) == []
    assert list(listed.tables().arrivals.scan("r")) == []


@pytest.mark.parametrize("arrives", ["in a rejected listing", "as a change", "a day later"])
def test_the_twin_need_not_come_in_the_listing_that_first_lacks_the_original(listed, arrives):
    if arrives == "as a change":
        listed.change("0")
    else:
        listed.listing(["0"] if "rejected" in arrives else ids(1, 100), complete="later" in arrives)
    listed.wait("1h")
    assert listed.listing(["0", *ids(1, 100)]).one("alert")["sample"] == ["000", "0"]


def test_ids_that_were_listed_side_by_side_are_not_twins(listed):
    listed.listing(["0", *ids(100)])
    assert listed.listing(["0", "new", *ids(1, 100)]).of("alert") == []


def test_mending_the_export_ends_the_warning_and_breaking_it_again_brings_it_back(listed):
    listed.listing(["0", *ids(1, 100)])
    assert listed.listing(ids(100)).of("alert") == []
    assert warnings(listed) == []
    assert listed.listing(["0", *ids(1, 100)]).one("alert")["kind"] == "ids_respelled"


def test_twins_are_reported_though_deletions_are_ignored(listed):
    listed.put(delete_policy="ignore")
    assert listed.listing(["0", *ids(1, 100)]).types == ["created", "listing.accepted", "alert"]


def test_every_hold_says_so_even_after_a_keep(listed):
    export = [*RESPELLED[:12], *ids(15, 100)]
    for stop_id in (1, 2):
        outcomes = listed.listing(export) + listed.wait("24h") + listed.listing(export) + listed.wait("25h")
        finding = outcomes.one("stop.opened")["finding"]
        assert (finding["waiting"], finding["respelled"], finding["respelled_sample"]) == (15, 12, ["011", "11"])
        listed.command("keep", stop_id=stop_id)


def test_the_marks_of_a_version_that_noted_no_twins_are_matched_at_the_next_listing(listed):
    export = ["0", *ids(1, 100)]
    listed.listing(export)
    for log in (listed.log, listed.twin):
        txn = Transaction(store := log.stores[Side.RECORDS])
        tables = RecordTables(txn)
        rule, row = tables.rules.edit(("r",), Rule), tables.rows.edit(("r", "000"), Row)
        rule.listed_rows, rule.warnings, row.twin = 0, {}, None
        store.write(txn.drain())
        log.restart()
    assert listed.listing(export).one("alert")["sample"] == ["000", "0"]
