"""Records: one by its id, or a page of a selection."""

from collections.abc import Callable, Iterator
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import Final

from ....schemas.jsontext import NULL, canonical, dumps, read_fields
from ....schemas.limits import MAX_NAME_BYTES
from ....schemas.times import from_ms
from ....tables.store import Store
from ..delivery import is_expected_in_target
from ..state import Deletion, Mark, RefusedErasure, Row, Rule, Withdrawal
from ..summary import rule_state
from .models import BlankedField, DeletionView, Delivery, MarkView, Record, RecordPage, Selection, WithdrawalView
from .snapshot import BadCursor, Missing, RuleSnapshot, observed

MAX_EXAMINED: Final = 5000
_START = "^" * (MAX_NAME_BYTES + 1)
"""The cursor after a page that the exact match alone has filled. It is too long to be an id."""


def record(store: Store, rule: str, record_id: str) -> Record:
    snapshot = RuleSnapshot(store, rule)
    row = snapshot.tables.rows.get((rule, record_id))
    if row is not None:
        return _describe(snapshot, record_id, row)
    if (erased := _describe_erased(snapshot, record_id)) is None:
        raise Missing(f"the rule {rule!r} has no record {record_id!r}")
    return erased


def records(
    store: Store,
    name: str,
    selection: Selection,
    *,
    hold: int | None = None,
    search: str = "",
    cursor: str | None = None,
    limit: int = 50,
) -> RecordPage:
    """Waiting, held and withdrawn records come oldest first, and the others by id. One whose id is `search` leads.

    With `hold`, that stop must still be open, so that paging never slips into another hold's records.
    """
    snapshot = RuleSnapshot(store, name)
    if hold is not None:
        snapshot.hold(hold)
    rule, matches = snapshot.rule, _matcher(search)
    found: list[Record] = []
    exact = snapshot.tables.rows.get((name, search)) if search and cursor is None else None
    if exact is not None and _is_selected(first := _describe(snapshot, search, exact), exact, selection, rule):
        found.append(first)
    examined, index = 0, _index(snapshot, selection, None if cursor == _START else cursor)
    cursor = cursor or _START
    for position, record_id in index:
        if len(found) >= limit or (examined and (examined >= MAX_EXAMINED or snapshot.is_full())):
            break
        cursor, examined = position, examined + 1
        row = snapshot.tables.rows.get((rule.name, record_id))
        if selection == "failed" and not (row and row.failed):
            if search.casefold() in record_id.casefold() and (erased := _describe_erased(snapshot, record_id)):
                found.append(erased)
        elif row is not None and record_id != search and matches(record_id, row):
            found.append(_describe(snapshot, record_id, row))
    else:
        cursor = None
    total = rule_state(rule, 0)["counts"].get(selection)
    return RecordPage(records=found, next=cursor, examined=examined, total=total)


def _index(snapshot: RuleSnapshot, selection: Selection, cursor: str | None) -> Iterator[tuple[str, str]]:
    """For each record after `cursor`: the cursor from which to continue after it, and its id."""
    rule, tables = snapshot.rule, snapshot.tables
    name = rule.name
    if selection == "withdrawn":
        start = max(rule.purged_through, _number(cursor))
        for (_, number), withdrawal in tables.withdrawals.scan(name, after=(name, start)):
            yield str(number), withdrawal.deletion.id
    elif selection in ("waiting", "held"):
        start = max(rule.waiting_after, _number(cursor))
        for (_, number), deletion in tables.waiting.scan(name, after=(name, start)):
            if selection == "held" and (number > rule.held_through or "breaker" not in rule.stops):
                return
            yield str(number), deletion.id
    elif selection == "failed":
        yield from ((record_id, record_id) for record_id, _ in failures(snapshot, cursor))
    else:
        scan = {"all": tables.rows.scan, "marked": tables.marks.scan, "duplicate": tables.duplicates.scan}[selection]
        yield from ((key[1], key[1]) for key, _ in scan(name, after=None if cursor is None else (name, cursor)))


def failures(snapshot: RuleSnapshot, after_id: str | None = None) -> Iterator[tuple[str, str]]:
    """Each id that the target has refused, in order and with the error. Refused erasures are among them."""
    name, tables = snapshot.rule.name, snapshot.tables
    after = None if after_id is None else (name, after_id)
    changes = ((key[1], error) for key, error in tables.failures.scan(name, after=after))
    erasures = ((key[1], _erasure_error(each)) for key, each in tables.refused_erasures.scan(name, after=after))
    return (next(same) for _, same in groupby(merge(changes, erasures), itemgetter(0)))


def _erasure_error(refused: RefusedErasure) -> str:
    return ": ".join(filter(None, ["it was erased, but the target still has it", refused.error]))


def _describe_erased(snapshot: RuleSnapshot, record_id: str) -> Record | None:
    """All that is known of a record whose erasure the target has refused."""
    if (refused := snapshot.tables.refused_erasures.get((snapshot.rule.name, record_id))) is None:
        return None
    unknown = dict.fromkeys(Record.model_fields)
    known = {"id": record_id, "status": "failed", "in_target": False, "delivery": "refused"}
    return Record.model_validate(unknown | known | {"error": _erasure_error(refused)})


def _is_selected(record: Record, row: Row, selection: Selection, rule: Rule) -> bool:
    number = row.waiting or row.blanking
    return {
        "all": True,
        "waiting": number > 0,
        "held": 0 < number <= rule.held_through and "breaker" in rule.stops,
        "withdrawn": row.withdrawal > 0,
        "marked": row.marked,
        "failed": row.failed,
        "duplicate": record.duplicate_of is not None,
    }[selection]


def _number(cursor: str | None) -> int:
    if cursor is not None and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise BadCursor("cursor: must be the `next` of an earlier page of the same selection")
    return int(cursor or 0)


def _matcher(search: str) -> Callable[[str, Row], bool]:
    """Text anywhere in the id, the remote id or the data, whatever its case and however the JSON escaped it."""
    if not search:
        return lambda record_id, row: True
    plain = search.casefold()
    escaped = dumps(search).decode()[1:-1].casefold()

    def matches(record_id: str, row: Row) -> bool:
        if plain in record_id.casefold() or plain in (row.remote_id or "").casefold():
            return True
        data = bytes(row.data)
        return data != b"null" and escaped in (canonical(row.data) if b"\\" in data else data).decode().casefold()

    return matches


def _describe(snapshot: RuleSnapshot, record_id: str, row: Row) -> Record:
    rule, tables = snapshot.rule, snapshot.tables
    key = rule.name, record_id
    withdrawal = tables.withdrawals.get((rule.name, row.withdrawal)) if row.withdrawal else None
    number = row.waiting or row.blanking
    deletion = tables.waiting.get((rule.name, number)) if number else None
    if deletion is None and withdrawal is not None:
        deletion = withdrawal.deletion
    mark = tables.marks.get(key) if row.marked else None
    hold = rule.stops.get("breaker")
    counted = hold is not None and hold.counted is not None and 0 < number <= hold.counted.through
    return Record(
        id=record_id,
        status=rule.status_of(row),
        version=row.version,
        data=None if row.data == NULL else row.data,
        remote_id=row.remote_id,
        in_target=row.in_target,
        delivery=_delivery(rule, row),
        deletion=None if deletion is None else _deletion(deletion, row, counted),
        withdrawal=None if withdrawal is None else _withdrawal(snapshot, withdrawal),
        mark=None if mark is None else _mark(mark, mark.grace_ms(rule.policy)),
        error=tables.failures.get(key) if row.failed else None,
        duplicate_of=tables.duplicates.get(key),
        merged_into=row.merged_into,
    )


def _delivery(rule: Rule, row: Row) -> Delivery | None:
    if row.failed:
        return "refused"
    if not is_expected_in_target(row):
        return None
    target = rule.target
    # A comparison names only a few of the rows at fault, so until one finds none, no row is vouched for.
    if target is not None and target.faults:
        return "published"
    # A webhook sends a receipt for each outcome, and its position may have passed some that retention had removed.
    applied_seq = target.seq if target is not None and target.kind != "webhook" else 0
    return "applied" if row.seq <= max(row.receipt_seq, applied_seq) else "published"


def _deletion(deletion: Deletion, row: Row, counted: bool) -> DeletionView:
    return DeletionView(
        at=from_ms(deletion.at_ms),
        cause=deletion.cause,
        batch=deletion.batch,
        observations=[observed(seen) for seen in deletion.observations],
        spike=deletion.spike,
        counted=counted,
        listing=deletion.listing,
        blanked=_blanked(deletion, row) if deletion.fields else [],
    )


def _blanked(blanking: Deletion, row: Row) -> list[BlankedField]:
    old, new = (
        {name: bytes(value).decode() for name, value in read_fields(data).items()} for data in (row.data, blanking.data)
    )
    return [BlankedField(field=name, old=old.get(name, "null"), new=new.get(name)) for name in blanking.fields]


def _withdrawal(snapshot: RuleSnapshot, withdrawal: Withdrawal) -> WithdrawalView:
    rule = snapshot.rule
    decision = snapshot.tables.decisions.get((rule.name, withdrawal.stop_id or 0, withdrawal.decision))
    return WithdrawalView(
        at=from_ms(withdrawal.at_ms),
        stop_id=withdrawal.stop_id,
        approved_by=withdrawal.approved_by,
        approved_with=decision.action if decision else None if withdrawal.via == "hold" else withdrawal.via,
        note=decision.note if decision else withdrawal.note,
        restorable_until=from_ms(withdrawal.purge_due_ms(rule.policy.retention_ms)),
        gone=withdrawal.gone,
        blocked=withdrawal.blocked,
    )


def _mark(mark: Mark, grace_ms: int) -> MarkView:
    return MarkView(
        observation=observed(mark.observation),
        first_at=from_ms(mark.first_ms),
        grace_ends_at=from_ms(mark.observation.at_ms + grace_ms),
        spike=mark.spike,
        confirmations=[observed(seen) for seen in (mark.confirmation, mark.absent) if seen is not None],
        check_open=mark.asked_seq > 0,
    )
