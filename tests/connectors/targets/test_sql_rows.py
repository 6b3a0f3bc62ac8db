"""What each outcome does to a table, in both databases."""

import json
import random
from decimal import Decimal

import pytest

from holdback.connectors.runtime.errors import ConnectorError
from holdback.schemas.topics import Topic
from tests.support.local import eventually
from tests.support.targets import change, deletion


def data_of(database):
    rows = database.run("SELECT id, CAST(data AS text) FROM staff")
    return {id: data and json.loads(data, parse_float=Decimal) for id, data in rows}


def test_a_record_is_upserted_soft_deleted_and_restored(rule, database):
    target = database.target()
    rule.send(change("a", name="Ada"), change("b", name="Bo"), change("a", name="Ada L"), deletion("b"))
    rule.apply(target)
    assert data_of(database) == {"a": {"name": "Ada L"}, "b": {"name": "Bo"}}
    assert database.withdrawn() == {"b"}

    rule.command("restore", ids=["b"])
    tally = rule.apply(target)
    assert database.live() == {"a", "b"}
    assert tally.applied == {"created": 2, "updated": 1, "withdrawn": 1, "restored": 1}


def test_any_mix_of_outcomes_ends_as_the_source_did(rule, database):
    dice, source = random.Random(7), {}
    for step in range(400):
        id = f"r{dice.randrange(40)}"
        if id in source and dice.random() < 0.2:
            del source[id]
            rule.client.send({"rule": "staff", **deletion(id)})
        else:
            source[id] = {"step": step}
            rule.client.send({"rule": "staff", **change(id, step=step)}, {"rule": "other", **change(id, step=-1)})
    rule.runtime.drain()
    rule.apply(database.target())
    assert {id: data for id, data in data_of(database).items() if id in database.live()} == source


@pytest.mark.parametrize("purge", [False, True])
def test_a_withdrawn_row_is_purged_only_if_asked(rule, database, purge):
    rule.command("rule.put", settings={"retention": "1ms"})
    rule.send(change("a", n=1), change("b", n=2), deletion("b"))
    eventually(lambda: rule.ids("purged"))
    rule.apply(database.target(purge=purge))
    assert (database.live(), database.withdrawn()) == ({"a"}, set() if purge else {"b"})


def test_a_merged_duplicate_is_hidden_and_points_to_its_survivor(rule, database):
    rule.command("rule.put", settings={"natural_key": ["mail"]})
    rule.send(change("a", mail="x"), change("b", mail="x"))
    rule.command("merge", survivor="a", duplicate="b")
    rule.apply(database.target())
    assert database.live() == {"a"}
    assert database.run("SELECT id, merged_into FROM staff ORDER BY id") == [("a", None), ("b", "a")]


def test_an_outcome_without_data_revives_a_row_and_wipes_nothing(rule, database):
    database.run(
        "CREATE TABLE staff (id text PRIMARY KEY, name text, deleted_at timestamp)",
        "INSERT INTO staff VALUES ('a', 'Ada', '2020-01-01')",
    )
    rule.send(change("z", name="Zed"), change("a"), change("b"))
    rule.apply(database.target(columns=["name"]))
    assert database.run("SELECT * FROM staff ORDER BY id") == [
        ("a", "Ada", None),
        ("b", None, None),
        ("z", "Zed", None),
    ]


def test_numbers_reach_the_table_digit_for_digit(rule, database):
    numbers = {"big": 2**80 + 1, "exact": Decimal("0.10000000000000000000000001"), "padded": "007"}
    rule.send(change("007", **numbers))
    rule.apply(database.target())
    rule.apply(database.target(table="mapped", columns=list(numbers)))
    assert data_of(database) == {"007": numbers}
    assert database.run("SELECT id, big, exact, padded FROM mapped") == [("007", *map(str, numbers.values()))]


def test_names_and_values_that_look_like_sql_stay_text(rule, database):
    table, column, text = 'a"; DROP TABLE x; --%s', "100%s :b ?", "'); DELETE FROM holdback_positions; --%s \\ é"
    rule.send(change(text, note=text), deletion(text))
    rule.apply(database.target(table=table, id_column="select", columns={column: "note"}, adopt=True))
    quoted = table.replace('"', '""')
    assert database.run(f'SELECT "select", "{column}" FROM "{quoted}" WHERE deleted_at IS NOT NULL') == [(text, text)]


@pytest.mark.parametrize(("option", "live", "gone"), [("active_column", 1, 0), ("deleted_column", 0, 1)])
def test_an_existing_table_keeps_its_own_columns_and_keys(rule, database, option, live, gone):
    key = "serial" if database.is_postgres else "integer"
    database.run(
        f"CREATE TABLE staff (pk {key} PRIMARY KEY, login text UNIQUE, given text, age integer, flag boolean, "
        "desk text NOT NULL DEFAULT 'none')",
        "INSERT INTO staff (login, given, age, desk) VALUES ('a', 'old', 1, 'window')",
    )
    columns = {"given": "name.givenName", "age": "Age In Years"}
    target = database.target(id_column="login", columns=columns, **{option: "flag"})
    rule.send(change("a", name={"givenName": "Ada"}, age_in_years="36"), change("b", age_in_years=""))
    rule.apply(target)
    rule.send(deletion("b"))
    rule.apply(target)
    assert database.run("SELECT * FROM staff ORDER BY pk") == [
        (1, "a", "Ada", 36, live, "window"),
        (2, "b", None, None, gone, "none"),
    ]
    assert rule.read("withdrawn")[0]["remote_id"] == "2"


def test_a_first_load_that_meets_a_row_at_its_end_inserts_the_others_once(rule, database):
    """SQLite takes these in several statements, so it has inserted the first before it meets that row."""
    key = "serial" if database.is_postgres else "integer"
    database.run(
        f"CREATE TABLE staff (pk {key} PRIMARY KEY, id text UNIQUE, name text, deleted_at timestamp)",
        "INSERT INTO staff (id, name) VALUES ('r899', 'old')",
    )
    rule.send(*(change(f"r{number}", name="new") for number in range(900)))
    rule.apply(database.target(columns={"name": "name"}))
    assert database.run("SELECT count(*), max(pk), min(name), max(name) FROM staff") == [(900, 900, "new", "new")]


def test_postgres_casts_each_value_to_its_column(rule, postgres):
    postgres.run(
        "CREATE SCHEMA hr",
        "CREATE TABLE hr.staff (id integer PRIMARY KEY, pay numeric, tags text[], extra jsonb, hired date, "
        "code varchar(2), deleted_at timestamptz)",
    )
    pay = Decimal("12345678901234567890.123456789")
    rule.send(change("1", pay=pay, tags=["x"], extra={"k": 1}, hired="2020-02-03"), change("2", code="too long"))
    rule.apply(postgres.target(table="hr.staff", columns=["pay", "tags", "extra", "hired", "code"]))
    assert postgres.run("SELECT id, pay, tags, extra, hired::text FROM hr.staff") == [
        (1, pay, ["x"], {"k": 1}, "2020-02-03")
    ]
    assert rule.ids("failed") == ["2"]


def test_a_misspelt_field_wipes_no_column_but_a_dropped_one_clears_it(rule, database):
    database.run(
        "CREATE TABLE staff (id text PRIMARY KEY, phone text, mail text, deleted_at timestamp)",
        "INSERT INTO staff VALUES ('a', '1', 'a@example.com', NULL)",
    )
    columns = {"phone": "phone", "mail": "meil"}
    rule.send(change("a", phone="2", mail="new@example.com"))
    (warning,) = rule.apply(database.target(columns=columns)).warnings
    rule.send(change("a", mail="new@example.com"))
    rule.apply(database.target(columns=columns))
    assert "'meil'" in warning
    assert database.run("SELECT phone, mail FROM staff") == [(None, "a@example.com")]


def test_bad_rows_fail_alone_and_can_be_retried(rule, database):
    database.run("CREATE TABLE staff (id text PRIMARY KEY, mail text NOT NULL UNIQUE, deleted_at timestamp)")
    mails = {f"r{n}": f"m{n}" for n in range(50)} | {"r7": None, "r30": "m3"}
    rule.send(*(change(id, mail=mail) for id, mail in mails.items()))
    tally = rule.apply(database.target(columns=["mail"]))
    assert database.live() == mails.keys() - {"r7", "r30"}
    assert (tally.failed, tally.applied["created"], rule.ids("failed")) == (2, 48, ["r7", "r30"])
    assert all("mail" in outcome["error"] for outcome in rule.read("failed"))

    database.run("UPDATE staff SET mail = 'moved' WHERE id = 'r3'")
    rule.command("retry", ids=["r30"])
    rule.apply(database.target(columns=["mail"]))
    assert "r30" in database.live()


def test_a_refused_purge_is_a_warning(rule, postgres):
    rule.send(change("a", n=1))
    rule.apply(postgres.target())
    postgres.run("CREATE TABLE desks (owner text REFERENCES staff)", "INSERT INTO desks VALUES ('a')")
    rule.command("rule.put", settings={"retention": "1ms"})
    rule.send(deletion("a"))
    rule.apply(target := postgres.target(purge=True))
    eventually(lambda: rule.ids("purged"))
    (warning,) = rule.apply(target).warnings
    assert ("foreign key" in warning, postgres.withdrawn()) == (True, {"a"})


def test_an_erasure_that_a_foreign_key_refuses_is_finished_by_a_retry(rule, postgres):
    rule.send(change("a", n=1), change("b", n=2))
    rule.apply(postgres.target())
    postgres.run("CREATE TABLE desks (owner text REFERENCES staff)", "INSERT INTO desks VALUES ('a')")
    rule.command("withdraw", ids=["a", "b"], erase=True)
    assert not rule.apply(postgres.target()).warnings
    assert postgres.run("SELECT id FROM staff") == [("a",)]
    postgres.run("DELETE FROM desks")
    rule.runtime.drain()
    rule.command("retry")
    rule.runtime.drain()
    rule.apply(postgres.target())
    assert postgres.run("SELECT id FROM staff") == []


def test_a_deferred_constraint_and_a_nul_fail_only_their_rows(rule, postgres):
    postgres.run(
        "CREATE TABLE staff (id text PRIMARY KEY, n text UNIQUE DEFERRABLE INITIALLY DEFERRED, deleted_at date)"
    )
    rule.send(change("a", n=1), change("b", n=1), change("c", n="\0"), change("d\0", n=4), change("e", n=5))
    rule.apply(postgres.target(columns=["n"]))
    assert (postgres.live(), rule.ids("failed")) == ({"a", "e"}, ["b", "c", "d\0"])


def test_an_id_that_an_integer_column_would_respell_cannot_touch_another_row(rule, database):
    database.run("CREATE TABLE staff (id integer PRIMARY KEY, data text, deleted_at timestamp)")
    rule.send(change("7", n=1), change("007", n=2), deletion("007"))
    rule.apply(database.target())
    assert (database.live(), data_of(database)) == ({7}, {7: {"n": 1}})
    refused = [(receipt["seq"], receipt["ok"]) for receipt in rule.read("receipt", Topic.RECORDS)]
    assert refused == [(rule.read("created")[1]["seq"], False)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("login text PRIMARY KEY, data text, deleted_at date", "no column 'id', only login, data, deleted_at"),
        ("id text, data text, deleted_at date", "must be unique"),
        ("id text PRIMARY KEY, data text", "add one for soft deletes"),
        ("id text PRIMARY KEY, data text, deleted_at integer", "must be of a time or text type"),
        ("id text PRIMARY KEY, name text, deleted_at date", "map the fields"),
    ],
)
def test_a_table_that_does_not_fit_is_explained_and_left_alone(rule, database, columns, message):
    database.run(f"CREATE TABLE staff ({columns})")
    with pytest.raises(ConnectorError, match=message):
        rule.apply(database.target())
    assert database.tables() == {"staff"}
