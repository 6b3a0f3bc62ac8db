"""Rules that share a table."""

import pytest

from holdback.admin.config.loading import load_config
from holdback.admin.config.sections import RuleConfig
from holdback.admin.errors import ConfigError
from holdback.connectors.runtime.errors import ConnectorError
from tests.support.sql_tables import Table
from tests.support.targets import Database, change


@pytest.fixture
def shared(database):
    database.run(
        "CREATE TABLE staff (customer integer, id text, v text, deleted_at text, PRIMARY KEY (customer, id))",
        "INSERT INTO staff (customer, id) VALUES (1, 'a'), (1, 'b'), (2, 'a'), (2, 'b'), (2, 'c'), (2, 'd')",
        "UPDATE staff SET deleted_at = 'long ago' WHERE id = 'b'",
    )
    return database


def test_a_scope_confines_writes_purges_and_comparisons(shared):
    theirs = shared.run("SELECT * FROM staff WHERE customer = 2")
    table = Table(shared, columns=["v"], scope={"customer": 1})
    assert table.compare({"c": None, "d": "withdrawn"}) == {"c": "missing"}
    assert table.write({"a": "withdrawn", "b": "purged", "c": {"v": "new"}, "d": "withdrawn"}) == {}
    assert shared.run("SELECT id, v FROM staff WHERE customer = 1 ORDER BY id") == [("a", None), ("c", "new")]
    assert table.live_ids() == ["c"]
    assert shared.run("SELECT * FROM staff WHERE customer = 2") == theirs


def test_an_id_that_is_unique_across_scopes_stays_with_its_owner(database):
    database.run(
        "CREATE TABLE staff (id text PRIMARY KEY, customer text, v text, deleted_at text)",
        "INSERT INTO staff VALUES ('a', 'them', 'theirs', NULL)",
    )
    assert list(Table(database, columns=["v"], scope={"customer": "o'k %s"}).write({"a": {"v": 1}, "b": {"v": 2}})) == [
        "a"
    ]
    assert database.run("SELECT customer, v FROM staff ORDER BY id") == [("them", "theirs"), ("o'k %s", "2")]


def test_rules_with_disjoint_scopes_each_adopt_their_own(rule, shared):
    options = {"columns": ["v"], "adopt": True}
    rule.apply(shared.target("other", columns=["v"], scope={"customer": 1}))
    with pytest.raises(ConnectorError, match="rule other also writes"):
        rule.apply(shared.target(scope={"customer": "01"}, **options))
    assert rule.apply(shared.target(scope={"customer": 2}, **options)).adopted == 3
    rule.listing("first", {"a": {"v": None}})
    assert rule.ids("marked") == ["c", "d"]


def test_a_created_table_is_keyed_by_scope_and_id(rule, database):
    rule.send(change("x|1", n=1))
    for table_rule, customer in (("other", 41), ("staff", 42)):
        rule.apply(database.target(table_rule, id_column=["team", "n"], scope={"customer": customer, "test": False}))
    database.run("INSERT INTO staff (customer, test, team, n) VALUES (41, false, 'x', '1')")
    assert database.run("SELECT customer, test, team, n FROM staff ORDER BY 1") == [
        (41, 0, "x", "1"),
        (42, 0, "x", "1"),
    ]


def test_a_scope_that_its_column_cannot_hold_is_explained(shared):
    with pytest.raises(ConnectorError, match="scope: column 'customer' cannot take 'acme'"):
        Table(shared, columns=["v"], scope={"customer": "acme"}).write({})


def load(tmp_path, one, other):
    tables = [{"kind": '"sql"', "url": '"sqlite:///t.db"', "table": '"t"', **each} for each in (one, other)]
    tables[0]["adopt"] = "true"
    path = tmp_path / "holdback.toml"
    path.write_text(
        "".join(
            f"[rules.{name}.target]\n" + "".join(f"{key} = {value}\n" for key, value in table.items())
            for name, table in zip("ab", tables, strict=True)
        )
    )
    return load_config(path)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {}),
        ({}, {"url": '"sqlite:///./x/../t.db"', "table": '"main.T"'}),
        ({"scope": "{ c = 1 }"}, {}),
        ({"scope": "{ c = 1 }"}, {"scope": "{ d = 2 }"}),
        ({"scope": "{ c = 1 }"}, {"scope": '{ c = "01", d = 2 }'}),
        ({"scope": "{ c = true }"}, {"scope": "{ c = 1 }"}),
        ({"scope": '{ c = "Acmé" }'}, {"scope": '{ c = "acme " }'}),
        (
            {"url": '"postgres://a:p/w@localhost/d"'},
            {"url": '"postgresql://b@127.0.0.1:5432/d"', "table": '"public.t"'},
        ),
    ],
)
def test_an_adoption_that_could_take_another_rules_rows_is_refused_on_loading(tmp_path, one, other):
    with pytest.raises(ConfigError, match="rules: a and b both write to the table t, so a would adopt"):
        load(tmp_path, one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"scope": "{ c = 1 }"}, {"scope": "{ c = 2, d = 1 }", "adopt": "true"}),
        ({}, {"table": '"u"'}),
        ({}, {"url": '"sqlite:///u.db"'}),
        ({"url": '"postgresql://localhost/d"'}, {"url": '"postgresql://localhost:5433/d"'}),
        ({"url": '"postgresql://localhost/d"'}, {"url": '"postgresql://localhost/d?options=-csearch_path%3Dhr"'}),
    ],
)
def test_rules_that_cannot_meet_are_loaded(tmp_path, one, other):
    assert list(load(tmp_path, one, other).rules) == ["a", "b"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scope": "{ c = [1] }"}, "target.scope: the value of 'c' must be text"),
        ({"scope": "{ id = 1 }"}, "'id' is given two jobs"),
        ({"id_column": "[]"}, "target.id_column: must be a column's name, or a list"),
    ],
)
def test_mistaken_keys_are_named(tmp_path, keys, message):
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, keys, {"table": '"u"'})


def test_a_target_follows_its_sources_id():
    source = {"kind": "file", "path": "e.csv", "id": ["a", "b"], "fold_case": True}
    target = {"kind": "sql", "url": "sqlite:///t.db", "table": "t"}
    assert RuleConfig(source=source, target=target).target.fold_case
    with pytest.raises(ValueError, match="id_column names 3 columns, but the source's id names 2"):
        RuleConfig(source=source, target=target | {"id_column": ["a", "b", "c"]})


def test_sqlite_takes_another_spelling_of_the_table_for_the_same_table(rule, tmp_path):
    database = Database(f"sqlite:///{tmp_path}/cases.db")
    rule.send(change("a"))
    rule.apply(database.target(scope={"customer": 1}))
    rule.send(change("b"))
    assert rule.apply(database.target(table="STAFF", scope={"customer": 1})).applied == {"created": 1}
    assert database.run("SELECT target, seq FROM holdback_positions") == [("staff", 2)]
    assert database.run("SELECT count(*) FROM holdback_scopes") == [(1,)]
