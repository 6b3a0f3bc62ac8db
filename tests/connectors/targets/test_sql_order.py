"""A batch that is sound as a whole arrives whole, and a bad row costs only those that need it."""

import random

import pytest

from holdback.connectors.runtime.errors import ConnectorError
from tests.support.sql_tables import Table


def shuffled(dice, items):
    return dice.sample(list(items), len(items))


def test_any_sound_export_arrives_in_any_order_beside_bad_rows(database):
    database.run(
        "CREATE TABLE staff (id integer PRIMARY KEY, boss integer REFERENCES staff, badge text UNIQUE, "
        "mail text NOT NULL CHECK (mail LIKE '%@%'), team integer DEFAULT 1, seat integer NOT NULL CHECK (seat > 0), "
        "deleted_at text, UNIQUE (team, seat))",
        "CREATE UNIQUE INDEX mails ON staff (lower(mail)) WHERE deleted_at IS NULL",
    )
    dice, table = random.Random(3), Table(database, columns=["boss", "badge", "mail", "seat"])
    for size in (5, 8, 12, 12, 16):
        ids = range(1, size + 1)
        rows = [
            (id, dice.choice(ids), f"b{badge}", f"{dice.choice('mM')}{mail}@x", seat)
            for id, badge, mail, seat in zip(ids, *(shuffled(dice, ids) for _ in range(3)), strict=True)
        ]
        records = {str(id): dict(zip(table.config.columns, values, strict=True)) for id, *values in rows}
        bad = {"90": {"mail": "no at", "seat": 90}, "91": {"mail": "a@x", "seat": "x"}}
        if database.is_postgres:
            bad |= {"92": {"mail": "b@x", "seat": 92, "boss": 777}, "93": {"mail": "c@x", "seat": 93, "boss": 92}}
        assert table.write(dict(shuffled(dice, (records | bad).items()))).keys() == bad.keys()
        assert database.run("SELECT id, boss, badge, mail, seat FROM staff ORDER BY id") == rows


def test_a_swap_with_a_bad_member_changes_nothing_and_costs_no_other_swap(database):
    database.run(
        "CREATE TABLE staff (id text PRIMARY KEY, v text NOT NULL UNIQUE, n integer CHECK (n > 0), deleted_at text)"
    )
    table = Table(database, columns=["v", "n"])
    table.write({id: {"v": id, "n": 1} for id in "abcd"})
    errors = table.write({"a": {"v": "b"}, "c": {"v": "d"}, "b": {"v": "a", "n": 0}, "d": {"v": "c"}})
    assert errors.keys() == {"a", "b"}
    assert "once no other row has that value" in errors["a"]
    assert database.run("SELECT v FROM staff ORDER BY id") == [("a",), ("b",), ("d",), ("c",)]


def test_a_later_withdrawal_frees_a_value_that_only_live_rows_hold(database):
    database.run(
        "CREATE TABLE staff (id text PRIMARY KEY, v text, deleted_at text)",
        "CREATE UNIQUE INDEX live ON staff (v) WHERE deleted_at IS NULL",
    )
    table = Table(database, columns=["v"])
    table.write({"old": {"v": "x"}})
    assert table.write({"new": {"v": "x"}, "old": "withdrawn"}) == {}
    assert database.live() == {"new"}


def test_values_of_each_kind_can_be_swapped(database):
    uuids = [f"0000000{n}-0000-4000-8000-00000000000a" for n in (1, 2)]
    pairs = {"date": ["2021-01-01", "2021-01-02"], "numeric": ["1.5", "2.5"], "varchar(2)": ["a", "b"], "uuid": uuids}
    for declared, (one, other) in pairs.items():
        database.run(
            "DROP TABLE IF EXISTS staff",
            f"CREATE TABLE staff (id text PRIMARY KEY, v {declared} NOT NULL UNIQUE, deleted_at text)",
        )
        table = Table(database, columns=["v"])
        table.write({"a": {"v": one}, "b": {"v": other}})
        assert table.write({"a": {"v": other}, "b": {"v": one}}) == {}
        assert database.run("SELECT CAST(v AS text) FROM staff ORDER BY id") == [(other,), (one,)]


@pytest.mark.postgres
def test_a_long_chain_arrives_from_its_end_and_is_purged_from_its_start(postgres):
    postgres.run("CREATE TABLE staff (id integer PRIMARY KEY, boss integer REFERENCES staff, deleted_at text)")
    table, chain = Table(postgres, columns=["boss"]), {str(n): {"boss": min(n + 1, 40)} for n in range(1, 41)}
    errors = table.write({"0": {"boss": 777}} | chain)
    assert list(errors) == ["0"] and "(boss)=(777)" in errors["0"]
    table.write({"50": {}} | dict.fromkeys([*chain, "50"], "withdrawn"))
    postgres.run("INSERT INTO staff VALUES (51, NULL, 'gone'), (52, 51, NULL)")
    assert list(table.write(dict.fromkeys(["51", *reversed(chain)], "purged"))) == ["51"]
    assert postgres.run("SELECT id FROM staff ORDER BY id") == [(51,), (52,)]


@pytest.mark.postgres
def test_a_swap_loses_no_reference_that_follows_it(postgres):
    postgres.run(
        "CREATE TABLE staff (id text PRIMARY KEY, v text UNIQUE, deleted_at text)",
        "CREATE TABLE desks (owner text, v text REFERENCES staff (v) ON UPDATE CASCADE)",
        "INSERT INTO staff VALUES ('a', '1'), ('b', '2')",
        "INSERT INTO desks VALUES ('a', '1'), ('b', '2')",
    )
    assert Table(postgres, columns=["v"]).write({"a": {"v": "2"}, "b": {"v": "1"}}) == {}
    assert postgres.run("SELECT * FROM desks ORDER BY owner") == [("a", "2"), ("b", "1")]


@pytest.mark.postgres
@pytest.mark.parametrize("deferrable", ["DEFERRABLE", ""])
def test_a_swap_with_no_room_for_a_stand_in_needs_a_deferrable_constraint(postgres, deferrable):
    postgres.run(
        f"CREATE TABLE staff (id text PRIMARY KEY, v integer NOT NULL CHECK (v < 3) UNIQUE {deferrable}, "
        "deleted_at text)",
        "INSERT INTO staff VALUES ('a', 1), ('b', 2)",
    )
    errors = Table(postgres, columns=["v"]).write({"a": {"v": 2}, "bad": {"v": 3}, "b": {"v": 1}})
    assert list(errors) == (["bad"] if deferrable else ["a", "bad", "b"])
    assert deferrable or "DEFERRABLE" in errors["a"]
    assert postgres.run("SELECT v FROM staff ORDER BY id") == ([(2,), (1,)] if deferrable else [(1,), (2,)])


def test_a_triggers_demands_are_met_in_later_passes(sqlite):
    sqlite.run(
        "CREATE TABLE staff (id text PRIMARY KEY, boss text, deleted_at text)",
        "CREATE TRIGGER known BEFORE INSERT ON staff WHEN new.boss NOT IN (SELECT id FROM staff UNION SELECT 'top') "
        "BEGIN SELECT RAISE(ABORT, 'no such boss'); END",
    )
    chain = {str(n): {"boss": str(n + 1)} for n in range(30)} | {"30": {"boss": "top"}, "x": {"boss": "nobody"}}
    assert Table(sqlite, columns=["boss"]).write(chain) == {"x": "no such boss"}


def test_a_trigger_that_ends_the_transaction_is_explained(sqlite):
    sqlite.run(
        "CREATE TABLE staff (id text PRIMARY KEY, data text, deleted_at text)",
        "CREATE TRIGGER harsh BEFORE INSERT ON staff WHEN new.id = 'b' BEGIN SELECT RAISE(ROLLBACK, 'no'); END",
    )
    with pytest.raises(ConnectorError, match=r"use RAISE\(ABORT\)"):
        Table(sqlite).write({"a": {}, "b": {}, "c": {}})
    assert sqlite.live() == set()
