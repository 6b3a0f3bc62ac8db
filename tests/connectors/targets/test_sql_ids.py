"""An id names one row, and a row has one id."""

import pytest

from holdback.connectors.runtime.errors import ConnectorError
from tests.support.sql_tables import Table

UUID = "0a0a0a0a-0000-4000-8000-00000000000a"
# A type, the ids that it can hold, and those that it would take for one of them or cannot hold.
SQLITE = [
    ("NUMERIC", ["1.1", "7", "abc"], ["1.10", "007", "7.0", "1e3", " 7"]),
    ("STRING", ["100", "x"], ["1e2", "0100"]),
    ("REAL", ["1.1", "7", str(2**53)], ["1.10", "7.0", str(2**53 + 1)]),
    ("INTEGER", ["-1", "7"], ["007", "+7", "x", str(2**63)]),
    ("BIGINT", [str(2**63 - 1)], [str(2**63), str(2**63 + 1)]),
    ("TEXT COLLATE NOCASE", ["Ada", "bo"], ["ada", "BO"]),
    ("TEXT COLLATE RTRIM", ["a"], ["a "]),
    ("", ["007", "7", "7.0"], []),
]
POSTGRES = [
    ("numeric", ["1.1", "7"], ["1.10", "007", "7.0", "abc"]),
    ("numeric(4,1)", ["1.1"], ["1.12", "1.10"]),
    ("real", ["1.1", "7"], ["1.10", "1.10000001"]),
    ("smallint", ["7"], ["007", "70000"]),
    ("citext", ["Ada"], ["ada"]),
    ("text COLLATE loose", ["René"], ["rene", "RENÉ"]),
    ("char(3)", ["ab", "abc"], ["ab ", "abcd", "abc "]),
    ("varchar(3)", ["ab", "ab ", "abc"], ["abcd", "abc "]),
    ("uuid", [UUID], [UUID.upper(), UUID.replace("-", "")]),
    ("date", ["2021-03-04"], ["2021-3-4", "03/04/2021"]),
    ("timestamptz", ["2021-03-04T10:00:00+00:00"], ["2021-03-04T11:00:00+01:00"]),
    ("boolean", ["true"], ["yes"]),
    ("inet", ["10.0.0.1"], ["10.0.0.1/32"]),
]


@pytest.fixture
def types(database):
    if not database.is_postgres:
        return SQLITE
    database.run(
        "CREATE EXTENSION citext",
        "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false)",
    )
    return POSTGRES


def create(database, declared):
    database.run(
        "DROP TABLE IF EXISTS staff", f"CREATE TABLE staff (id {declared} PRIMARY KEY, v text, deleted_at text)"
    )


def test_no_type_lets_two_records_share_a_row(database, types):
    for declared, held, others in types:
        create(database, declared)
        table, records = Table(database, columns=["v"], purge=True), {id: {"v": id} for id in [*held, *others]}
        for _ in range(2):
            errors = table.write(records)
            assert list(errors) == others, declared
            assert all(error.startswith("column 'id'") for error in errors.values()), errors
        assert table.write(dict.fromkeys(others, "withdrawn")) == {}
        assert table.live_ids() == held, declared
        assert table.compare(records) == dict.fromkeys(others, "missing"), declared

        table.write(dict.fromkeys(held, "withdrawn"))
        table.write(dict.fromkeys(others, "purged"))
        assert sorted(database.run("SELECT v FROM staff WHERE deleted_at IS NOT NULL")) == sorted((id,) for id in held)
        table.write(dict.fromkeys(held, "purged"))
        assert database.run("SELECT count(*) FROM staff") == [(0,)], declared


def test_under_fold_case_a_column_that_ignores_case_keeps_its_own_spelling(database, types):
    create(database, "citext" if database.is_postgres else "TEXT COLLATE NOCASE")
    database.run("INSERT INTO staff (id) VALUES ('Ada'), ('Bo')")
    assert "set the source's fold_case" in Table(database, columns=["v"]).write({"ada": {"v": "new"}})["ada"]
    table = Table(database, columns=["v"], fold_case=True)
    assert table.live_ids() == ["ada", "bo"]
    assert table.write({"ada": {"v": "new"}, "bo": "withdrawn"}) == {}
    assert database.run("SELECT id, v FROM staff WHERE deleted_at IS NULL") == [("Ada", "new")]


def test_an_untyped_column_may_hold_ids_as_numbers(sqlite):
    create(sqlite, "")
    sqlite.run("INSERT INTO staff (id) VALUES (7), (8), (9), (10), ('1'), ('2'), ('x'), (x'ff'), (NULL)")
    table = Table(sqlite, columns=["v"])
    assert table.write({"7": {"v": "a"}, "007": {"v": "b"}, "8": "withdrawn"}) == {}
    assert table.live_ids() == ["7", "9", "10", "007", "1", "2", "x"]


def test_an_id_of_several_fields_fills_several_columns(database):
    database.run("CREATE TABLE staff (team text, n integer, v text, deleted_at text, PRIMARY KEY (n, team))")
    table = Table(database, id_column=["team", "n"], columns=["v"])
    sound, unsound = ["a|1", r"a\|b\\|1", "|2", "a|2", "a|10"], ["a", "a|1|1", r"\a|1", "a|01", "a|"]
    assert list(table.write({id: {"v": id} for id in sound + unsound})) == unsound
    assert database.run("SELECT team FROM staff WHERE n = 1 ORDER BY team") == [("a",), ("a|b\\",)]
    assert table.live_ids() == sound
    table.write({"a|1": "withdrawn"})
    assert table.live_ids() == sound[1:]


def test_a_key_that_is_wider_than_the_id_is_explained(database):
    database.run(
        "CREATE TABLE staff (customer integer, id text, data text, deleted_at text, PRIMARY KEY (customer, id))"
    )
    with pytest.raises(ConnectorError, match="add customer to id_column or scope"):
        Table(database).write({})
