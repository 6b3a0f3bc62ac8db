"""What the ledger makes of a truncate that names its table."""

import pytest

from tests.support.records import Rig


def truncated(rows, table, **settings):
    """`a:1` is a change of row 1 in table a. Gives the ids that are withdrawn, and each alert's count and limit."""
    rig = Rig()
    rig.put(**settings)
    for name, _, number in (row.partition(":") for row in rows.split()):
        rig.send({"type": "change", "id": number, "data": {}} | ({"table": name} if name else {}))
    alerts = rig.send({"type": "truncate", "table": table}).of("alert")
    outcomes = rig.wait()
    rig.audit()
    return "".join(outcomes.ids("withdrawn") + outcomes.ids("held")), [(one["count"], one["limit"]) for one in alerts]


@pytest.mark.parametrize(
    ("rows", "table", "deleted", "alerts"),
    [
        ("a:1 b:2 a:3", "a", "13", []),
        ("a:1 b:2", "c", "", []),
        ("a:1 b:2 :3", None, "123", []),
        ("a:1 a:2 b:1", "a", "2", []),
        ("a:1 b:2 :1", "a", "1", []),
        (":1 :2", "a", "12", []),
        (":1 a:2", "a", "12", []),
        (":1 a:2 b:3", "a", "2", [(1, 2)]),
    ],
)
def test_it_spares_the_rows_that_may_be_of_another_table(rows, table, deleted, alerts):
    assert truncated(rows, table, assume_known=0) == (deleted, alerts)


@pytest.mark.parametrize(("assume_known", "alerts"), [(3, []), (5, [(1, 3)])])
def test_the_other_tables_rows_count_towards_assume_known(assume_known, alerts):
    assert truncated("a:1 b:2 b:3", "a", assume_known=assume_known) == ("1", alerts)
