import pytest

from holdback.connectors import registry
from holdback.connectors.runtime.errors import ConnectorError
from holdback.connectors.runtime.sink import SinkTask
from holdback.schemas.settings import Settings
from holdback.schemas.topics import Topic
from tests.support.connectors import supervised
from tests.support.local import eventually
from tests.support.sources import configure
from tests.support.targets import change, embedded_rule

MAPPED = {"columns": ["name"], "adopt": True}


@pytest.fixture
def full(database):
    database.run(
        "CREATE TABLE staff (id text UNIQUE, name text, deleted_at timestamp)",
        "INSERT INTO staff VALUES ('same', 'S', NULL), ('differs', 'D', NULL), ('missing', 'M', NULL), "
        "('deleted', 'X', '2020-01-01'), (NULL, 'no id', NULL)",
    )
    return database


def test_the_next_listing_updates_what_differs_and_marks_what_is_missing(rule, full):
    tally = rule.apply(full.target(**MAPPED))
    assert (tally.adopted, len(tally.warnings)) == (3, 1)
    assert not list(rule.client.values(Topic.RECORD_OUTCOMES, follow=False))

    rule.listing("years-old", {"same": {"name": "S"}, "differs": {"name": "new"}, "new": {"name": "N"}})
    assert [rule.ids(kind) for kind in ("updated", "created", "marked")] == [["differs"], ["new"], ["missing"]]
    assert rule.apply(full.target(**MAPPED)).adopted is None
    assert full.run("SELECT name FROM staff WHERE id = 'differs'") == [("new",)]


def test_adoption_marks_no_record_that_has_yet_to_reach_the_table(rule, full):
    rule.send(change("early", name="E"))
    rule.apply(full.target(**MAPPED))
    assert rule.ids("marked") == []
    assert "early" in full.live()


def test_whole_records_are_adopted_across_pages(rule, database):
    records = {f"r{n}": {"text": "x" * 100_000, "n": n} for n in range(12)}
    database.run(
        "CREATE TABLE staff (id text PRIMARY KEY, data text, deleted_at timestamp)",
        *(
            f"""INSERT INTO staff VALUES ('r{n}', '{{"n": {n},\n "text": "{"x" * 100_000}"}}', NULL)"""
            for n in range(12)
        ),
        "INSERT INTO staff VALUES ('torn', '{\"n\":', NULL)",
    )
    assert rule.apply(database.target(adopt=True)).adopted == 13
    rule.send(*(change(id, **data) for id, data in records.items()), change("torn", n=1))
    assert (rule.ids("created"), rule.ids("updated")) == ([], ["torn"])


def test_a_new_ledger_adopts_again_even_if_the_last_had_no_outcome(rule, full, tmp_path):
    assert [rule.apply(full.target(**MAPPED)).adopted for _ in range(2)] == [3, None]
    with embedded_rule(tmp_path / "wiped") as wiped:
        assert wiped.apply(full.target(**MAPPED)).adopted == 3


def test_adopting_after_a_listing_is_refused(rule, full):
    rule.listing("first", {"same": {"name": "S"}})
    with pytest.raises(ConnectorError, match="can adopt only before"):
        rule.apply(full.target(**MAPPED))


def test_a_table_that_another_rule_fills_is_not_adopted(rule, full):
    rule.apply(full.target("other", columns=["name"]))
    with pytest.raises(ConnectorError, match="rule other also writes"):
        rule.apply(full.target(**MAPPED))


def test_the_source_starts_only_after_the_adoption(rule, full, tmp_path):
    (tmp_path / "staff.csv").write_text("id,name\nsame,S\n")
    target, config = full.target(**MAPPED), configure("file", tmp_path, path="staff.csv")

    def accepted():
        return [outcome["count"] for outcome in rule.read("listing.accepted", Topic.RULE_OUTCOMES)]

    with supervised([*registry.source("staff", config, Settings(), target), SinkTask(target)], rule.client):
        eventually(lambda: len(accepted()) == 2)
    assert accepted() == [3, 1]
