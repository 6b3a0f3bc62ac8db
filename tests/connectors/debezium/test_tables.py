import pytest

from holdback.connectors.debezium.tables import Tables
from holdback.schemas.rejections import InputError
from tests.support.debezium import envelope, read, record


def passing_truncates(steps):
    """`+a` is a new row of table a, and `-a` a truncate of it. The gate restarts after each step."""
    saved, passed = "", []
    for step in steps.split():
        schema, _, table = step[1:].rpartition(".")
        event = envelope("c" if step[0] == "+" else "t", after={"id": 1}, schema=schema, table=table)
        tables = Tables(saved)
        if not isinstance(tables.admit(read(record(None, event))), InputError) and step[0] == "-":
            passed.append(step)
        saved = tables.saved()
        assert len(saved) <= 4096
    return " ".join(passed)


@pytest.mark.parametrize(
    ("steps", "passed"),
    [
        ("-a", "-a"),
        ("+a -a -a +a -a", "-a -a -a"),
        ("+a -b", ""),
        ("+a -", ""),
        ("+a -a -b", "-a"),
        ("+x.a +y.a -x.a", ""),
        ("+a +b -a -b", "-b"),
        ("+a +b -a +a -b", ""),
    ],
)
def test_a_truncate_passes_only_when_no_other_table_has_rows(steps, passed):
    assert passing_truncates(steps) == passed


def test_no_truncate_passes_with_more_tables_than_can_be_remembered():
    assert passing_truncates(" ".join(f"{sign}t{n}" for sign in "+-" for n in range(400))) == ""
