"""A value is stored without loss, or refused with its column's name."""

from decimal import Decimal

import pytest

from tests.support.sql_tables import Table


class Refused(str):
    """Part of the reason."""


NUMBERS = [
    (" 12 ", "12"),
    ("+007", "7"),
    ("12.0", "12"),
    ("1,234,567", "1234567"),
    ("1.234.567", "1234567"),
    ("12,34,567", "1234567"),
    ("1\u00a0234", "1234"),
    ("1,234.00", "1234"),
    ("(12)", "-12"),
    ("\u221212", "-12"),
    ("1e3", "1000"),
    (Decimal("5.000"), "5"),
    ("", None),
    (" ", None),
    ("1,234", Refused("set decimal_mark")),
    ("1,23,4", Refused("not a number")),
    ("12%", Refused("not a number")),
    ("N/A", Refused("not a number")),
    ("1_000", Refused("not a number")),
    ("1.23457E+15", Refused("dropped its last digits")),
    ([1], Refused("not a number")),
]
INTEGERS = [
    *NUMBERS,
    (2**63 - 1, str(2**63 - 1)),
    (2**63, Refused("too large")),
    ("1e999999", Refused("too large")),
    ("1.5", Refused("not a whole number")),
    ("1.000", Refused("set decimal_mark")),
]
FRACTIONS = [
    ("1,234.56", "1234.56"),
    ("1.234,56", "1234.56"),
    ("1'234.56", "1234.56"),
    ("0,25", "0.25"),
    (".25", "0.25"),
]
DOUBLES = [
    *FRACTIONS,
    ("1.234", "1.234"),
    ("0.1", "0.1"),
    (str(2**53 + 1), Refused("would round")),
    ("0.12345678901234567890123", Refused("would round")),
    ("1e999", Refused("would round")),
    ("1e-999", Refused("would round")),
]
DATES = [
    *((text, "2021-04-25") for text in ("2021-04-25", "2021/4/25", "25/04/2021", "4/25/2021", "25.4.2021", "20210425")),
    *((text, "2021-04-03") for text in ("3 Apr 2021", "03-APR-2021", "April 3, 2021", "Saturday, 3rd April 2021")),
    ("04/04/2021", "2021-04-04"),
    ("2020-02-29", "2020-02-29"),
    *((text, Refused("set date_order")) for text in ("03/04/2021", "05.04.2021", "3-4-2021 00:00")),
    *((text, Refused("no century")) for text in ("25/04/21", "3-Apr-21")),
    *((text, Refused("no such date")) for text in ("2021-02-29", "0000-00-00", "13/13/2021")),
    *((text, Refused("not a date")) for text in ("today", "44289", "2021-04")),
]
BOOLEANS = {"TRUE": True, " Yes": True, "1": True, "WAHR": True, True: True, "n": False, "FALSE": False, 0: False}
SQLITE = {
    "INTEGER": [*INTEGERS, ("TRUE", "1"), (False, "0")],
    "DECIMAL(8,2)": [*NUMBERS, *FRACTIONS, (str(2**53 + 1), str(2**53 + 1)), (2**70 + 1, Refused("would round"))],
    "REAL": [*DOUBLES, (5, "5.0")],
    "BOOLEAN": [*((given, str(int(held))) for given, held in BOOLEANS.items()), ("2", Refused("neither"))],
    "DATE": DATES,
    "DATETIME": [
        ("2021-04-03T10:00:00+02:00", "2021-04-03T10:00:00+02:00"),
        ("4/25/2021 2:30 PM", "2021-04-25 14:30:00"),
        (1617408000, "1617408000"),
    ],
    "STRING": [("abc", "abc"), ("12", "12"), *((text, Refused("as TEXT")) for text in ("007", "1.10", "1e5", "+44"))],
    "JSON": [("007", '"007"'), ({"a": 1}, '{"a":1}'), (2**70 + 1, Refused("as TEXT"))],
    "VARCHAR(2)": [("007", "007"), ("", "")],
}
POSTGRES = {
    "bigint": INTEGERS,
    "smallint": [("40000", Refused("out of range"))],
    "numeric": [*FRACTIONS, ("1.10", "1.10"), ("NaN", "NaN"), (2**70 + 1, str(2**70 + 1))],
    "numeric(6,2)": [("1.500", "1.50"), ("1.005", Refused("would round")), ("12345", Refused("overflow"))],
    "price": [("1.25", "1.25"), ("1.255", Refused("would round")), ("-1", Refused("check constraint"))],
    "double precision": [*DOUBLES, ("0.30000000000000004", "0.30000000000000004")],
    "real": [("0.1", "0.1"), ("9999.99", "9999.99"), ("16777217", Refused("32-bit")), ("1e39", Refused("32-bit"))],
    "boolean": [*((given, str(held).lower()) for given, held in BOOLEANS.items()), ("tr", Refused("neither"))],
    "date": [*DATES, ("2021-04-03T00:00:00Z", "2021-04-03"), ("2021-04-03 10:00", Refused("drop its time"))],
    "timestamp(0)": [
        ("4/25/2021 12:05 AM", "2021-04-25 00:05:00"),
        ("2021-04-03T10:00:00.000Z", "2021-04-03 10:00:00"),
        ("2021-04-03T10:00:00.5", Refused("round its seconds")),
        ("2021-04-03T10:00:00+02:00", Refused("drop its offset")),
        ("2021-04-03 25:00", Refused("no such time")),
        ("now", Refused("not a date")),
    ],
    "time": [("2:30 pm", "14:30:00"), ("2021-04-03 10:00", Refused("not written like"))],
    "varchar(3)": [("äöü", "äöü"), ("abc ", Refused("4 characters")), (1234, Refused("4 characters"))],
    "text": [("", ""), (" a ", " a "), ("\0", Refused("Unicode"))],
    "date[]": [(["25/04/2021"], "{2021-04-25}"), ("{2021-04-25}", "{2021-04-25}"), ("{3/4/2021}", Refused("order"))],
    "numeric(6,2)[]": [([[1]], "{{1.00}}"), ([Decimal("1.005")], Refused("would round"))],
    "inet": [("10.0.0.0/8", "10.0.0.0/8"), ("nowhere", Refused("invalid input"))],
}


def check(database, declared, cases, **options):
    database.run(
        "DROP TABLE IF EXISTS staff", f"CREATE TABLE staff (id text PRIMARY KEY, v {declared}, deleted_at text)"
    )
    table, records = Table(database, columns=["v"], **options), {str(n): {"v": v} for n, (v, _) in enumerate(cases)}
    errors, stored = table.write(records), dict(database.run("SELECT id, CAST(v AS text) FROM staff"))
    for id, (given, expected) in zip(records, cases, strict=True):
        if isinstance(expected, Refused):
            assert id not in stored, (declared, given)
            assert errors[id].startswith("column 'v' cannot take '") and expected in errors[id], (declared, given)
        else:
            assert (errors.get(id), stored.get(id)) == (None, expected), (declared, given)
    assert table.compare(records) == dict.fromkeys(errors, "missing"), declared


def test_each_sqlite_type_takes_what_it_can_hold(sqlite):
    for declared, cases in SQLITE.items():
        check(sqlite, declared, cases)


@pytest.mark.postgres
def test_each_postgres_type_takes_what_it_can_hold(postgres):
    postgres.run("CREATE DOMAIN price AS numeric(6,2) CHECK (VALUE > 0)")
    for declared, cases in POSTGRES.items():
        check(postgres, declared, cases)


def test_options_settle_what_is_ambiguous(database):
    check(database, "date", [("03/04/2021", "2021-04-03"), ("4/25/2021", Refused('"dmy"'))], date_order="dmy")
    check(database, "date", [("03/04/2021", "2021-03-04"), ("2021-04-03", "2021-04-03")], date_order="mdy")
    check(database, "numeric", [("1,234", "1234"), ("1,5", Refused("decimal mark"))], decimal_mark=".")
    comma = [("1,234", "1.234"), ("1.234", "1234"), (Decimal("1.234"), "1.234"), ("1.5", Refused("decimal mark"))]
    check(database, "numeric", comma, decimal_mark=",")
    check(database, "text UNIQUE", [("", None), ("", None), (" ", " ")], empty_as_null=True)
    check(database, "text NOT NULL", [("", "")], empty_as_null=True)


def test_a_refusal_names_the_value_or_the_option_that_helps(database):
    database.run("CREATE TABLE staff (id text PRIMARY KEY, badge text UNIQUE, age integer, deleted_at text)")
    errors = Table(database, columns=["badge", "age"]).write(
        {"a": {"badge": ""}, "b": {"badge": ""}, "c": {"age": "x"}}
    )
    assert errors["b"].endswith("Column 'badge' is empty: set empty_as_null to store that as null")
    assert errors["c"] == "column 'age' cannot take 'x': it is not a number"
