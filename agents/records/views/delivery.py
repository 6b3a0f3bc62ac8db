"""What a rule's own connectors ask of its ledger."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Raw

from ....schemas.jsontext import NULL
from ....tables.store import Store
from ....tables.table import Transaction
from ..delivery import is_expected_in_target
from ..state import Rule, rules_table
from .snapshot import RuleSnapshot, existing_rule


def stored_rule(store: Store, name: str) -> Rule:
    return existing_rule(rules_table(Transaction(store)), name)


def is_deleted(store: Store, name: str) -> bool:
    rule = rules_table(Transaction(store)).get((name,))
    return rule is not None and rule.is_deleted


def former_rule_seq(store: Store, name: str) -> int:
    """The rule outcomes up to this one are a deleted rule's, whether or not its name is in use again yet."""
    rule = rules_table(Transaction(store)).get((name,))
    return rule.former.rule_seq if rule and rule.former else 0


def is_paused(rule: Rule) -> bool:
    """Until a resume has published all that the stop deferred, it is not known which withdrawals were undone."""
    return "manual" in rule.stops or rule.deferred > 0


def superseded(
    store: Store, name: str, outcomes: Sequence[tuple[str, int]], *, by_operator: bool
) -> tuple[bool, set[int]]:
    """Whether the rule is paused, and the `seq` of those outcomes whose record has had a later one for the target.

    With `by_operator`, only if that later outcome came of a `restore` or a `repair`. An erasure is never superseded.
    """
    snapshot = RuleSnapshot(store, name)
    rows = snapshot.tables.rows
    rows.prefetch([(name, record_id) for record_id, _ in outcomes])
    found = ((seq, rows.get((name, record_id))) for record_id, seq in outcomes)
    later = {seq for seq, row in found if row and row.seq > seq and (row.called_off or not by_operator)}
    return is_paused(snapshot.rule), {seq for seq in later if not snapshot.tables.erasures.get((name, seq))}


class Expected(NamedTuple):
    records: list[tuple[str, Raw, bool]]
    """Each id, with its data and whether it is live."""
    examined: int
    last_id: str | None
    """None at the ledger's end."""


def expected(store: Store, name: str, after: str | None, applied_seq: int, limit: int, with_data: bool) -> Expected:
    """A page of what a target should hold once it has applied `applied_seq`. Records that it has yet to get, or has
    refused, are left out.
    """
    snapshot, records, examined = RuleSnapshot(store, name), [], 0
    pages = snapshot.tables.rows.stored_pages(name, after=None if after is None else (name, after), limit=limit)
    for ids, rows in pages:
        examined += len(ids)
        records += [
            (record_id, row.data if with_data and row.pending is None else NULL, row.in_target)
            for record_id, row in zip(ids, rows, strict=True)
            if row.seq <= applied_seq and not row.failed and is_expected_in_target(row)
        ]
        if examined == limit or snapshot.is_full():
            return Expected(records, examined, ids[-1])
    return Expected(records, examined, None)


def unknown(store: Store, name: str, ids: Sequence[str]) -> list[str]:
    rows = RuleSnapshot(store, name).tables.rows
    rows.prefetch([(name, record_id) for record_id in ids])
    return [record_id for record_id in ids if rows.get((name, record_id)) is None]
