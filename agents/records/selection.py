"""Which records a command means. Its jobs and its forecast both go by this."""

from collections.abc import Collection
from typing import Any

from ...schemas.jsontext import loads_outcome
from .state import Deletion, Mark, RecordTables, Row, Rule, Withdrawal


def matches(tables: RecordTables, rule: str, deletion: Deletion, where: dict[str, Any]) -> bool:
    """`where` is a `Where` without the parts that it leaves out."""
    own = {"cause": deletion.cause, "batch": deletion.batch or "", "listing": deletion.first_listing or ""}
    if any(where.get(name, value) != value for name, value in own.items()):
        return False
    if "field" not in where:
        return True
    data = loads_outcome(bytes(tables.rows[rule, deletion.id].data)) or {}
    value, wanted = data.get(where["field"]), loads_outcome(where["value"].encode())
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def cites(deletion: Deletion, listings: list[str], batches: list[str]) -> bool:
    cited = (deletion.listing, *(seen.listing for seen in deletion.observations))
    return deletion.batch in batches or any(listing in listings for listing in cited)


def is_suspect(withdrawal: Withdrawal, listings: list[str], batches: list[str]) -> bool:
    return not (withdrawal.gone or withdrawal.blocked) and cites(withdrawal.deletion, listings, batches)


def rests_on(mark: Mark, listings: list[str]) -> bool:
    return any(seen is not None and seen.listing in listings for seen in (mark.observation, mark.confirmation))


def undoes(withdrawal: Withdrawal, stop_id: int | None, batches: Collection[str]) -> bool:
    named = withdrawal.deletion.batch in batches or (stop_id is not None and withdrawal.stop_id == stop_id)
    return named and not withdrawal.blocked


def is_merged_into(tables: RecordTables, rule: str, row: Row | None, ids: Collection[str]) -> bool:
    """Into one of these, directly or through other merges."""
    while row is not None and row.merged_into is not None:
        if row.merged_into in ids:
            return True
        row = tables.rows.get((rule, row.merged_into))
    return False


def still_approved(rule: Rule, stop_id: int | None) -> int:
    """The number up to which waiting deletions have been approved, from the given hold or from any."""
    approved = rule.release or rule.approval
    return approved.through if approved and approved.stop_id and stop_id in (None, approved.stop_id) else 0


def effect_on(action: str, row: Row | None) -> str:
    """What a command does to one of its `ids`, as `Effect` names it."""
    if action == "withdraw":
        return "already_withdrawn" if row is not None and (row.withdrawal or row.merged_into) else "withdrawn"
    if row is not None and row.withdrawal and action in ("keep", "restore"):
        return "restored" if action == "restore" else "already_withdrawn"
    if row is not None and (row.waiting or row.blanking) and action in ("keep", "release"):
        return "kept" if action == "keep" else "blanked" if row.blanking else "withdrawn"
    return "published" if row is not None and row.failed and action == "retry" else "unaffected"
