"""The tables of the records side."""

from typing import Any

from msgspec import Raw

from ....tables.bitmaps import Bitmaps
from ....tables.table import Table, Transaction
from .decisions import Decision, HoldRecord
from .limits import Day
from .records import Deferred, Deletion, ErasureStep, Mark, RefusedErasure, Row, Withdrawal
from .rule import Rule


def rules_table(txn: Transaction) -> Table[tuple[str], Rule]:
    """For a reader that needs no other table: opening them all takes longer than reading a rule."""
    return Table(txn, b"R", (str,), Rule, resident=10_000)


class RecordTables:
    """Every key begins with the rule."""

    def __init__(self, txn: Transaction) -> None:
        self.txn = txn
        by_id, by_number = (str, str), (str, int)
        self.rules = rules_table(txn)
        self.rows: Table[tuple[str, str], Row] = Table(txn, b"r", by_id, Row)
        self.waiting: Table[tuple[str, int], Deletion] = Table(txn, b"d", by_number, Deletion)
        self.withdrawals: Table[tuple[str, int], Withdrawal] = Table(txn, b"w", by_number, Withdrawal)
        self.deferred: Table[tuple[str, int], Deferred] = Table(txn, b"p", by_number, Deferred)
        self.failures: Table[tuple[str, str], str] = Table(txn, b"f", by_id, str)
        """The error that the target reported for each failed record."""
        self.marks: Table[tuple[str, str], Mark] = Table(txn, b"m", by_id, Mark)
        self.presence = Bitmaps(txn, b"b")
        """For each listing, two bits per row number: its id was received, and it was shown to be live."""
        self.arrivals: Table[tuple[str, str], str] = Table(txn, b"x", by_id, str)
        """The ids that are new or back since the last accepted listing, by the keys of their spelling."""
        self.put_aside: Table[tuple[str, str], Raw] = Table(txn, b"z", by_id, Raw)
        """The data of the open listing's entries, as it came, where a stored value was kept."""
        self.suspect_watermarks: Table[tuple[str, str], bool] = Table(txn, b"s", by_id, bool)
        self.natural_keys: Table[tuple[str, str, str], bool] = Table(txn, b"k", (str, str, str), bool)
        """By digest and then id, for the records in the target."""
        self.sample: Table[tuple[str, int, str], bool] = Table(txn, b"n", (str, int, str), bool)
        """By hash and then id, for some of the records in the target."""
        self.duplicates: Table[tuple[str, str], str] = Table(txn, b"u", by_id, str)
        """For each record reported as a duplicate, the record that it matched."""
        self.days: Table[tuple[str, int], Day] = Table(txn, b"y", by_number, Day)
        """The last 30 before `Rule.today`, except those on which nothing happened."""
        self.holds: Table[tuple[str, int], HoldRecord] = Table(txn, b"h", by_number, HoldRecord)
        self.decisions: Table[tuple[str, int, int], Decision] = Table(txn, b"e", (str, int, int), Decision)
        """By hold, and then by the `seq` of the command's answer."""
        self.held_groups: Table[tuple[str, str, str, str], int] = Table(txn, b"g", (str, str, str, str), int)
        """How many deletions are held, by cause, batch and listing."""
        self.largest_groups: Table[tuple[str, int, str, str, str], bool]
        self.largest_groups = Table(txn, b"G", (str, int, str, str, str), bool)
        """The same keys, the largest groups first, to within a factor of two."""
        self.blocks: Table[tuple[str, str], int] = Table(txn, b"B", by_id, int)
        """By the id's digest, the number of its row."""
        self.erasures: Table[tuple[str, int], ErasureStep | bool] = Table(txn, b"E", by_number, ErasureStep | bool)
        """By `seq`, the outcomes that a target must neither skip nor refuse unheard. An older release stored True."""
        self.refused_erasures: Table[tuple[str, str], RefusedErasure] = Table(txn, b"F", by_id, RefusedErasure)
        """They count in `Rule.failed`. The id is kept only until the erasure is offered again."""
        self.answers: Table[tuple[str, str], dict[str, Any]] = Table(txn, b"c", by_id, dict[str, Any])
        """By command id."""
