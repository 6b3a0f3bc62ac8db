"""Changes, deletions and truncates: what the source says of its records."""

from msgspec import Raw

from ...schemas import record_events as events
from ...schemas.fast_decoder import FastChange, FastDeletion
from ...schemas.jsontext import NULL, as_raw, same_data
from ..context import Work
from . import blanking, blocks, duplicates, emitter, marks, waiting, withdrawals
from .jobs import TruncateRows
from .rule_context import RuleContext
from .state import Deletion, Row

# A trailer may be as large as an event, and the withdrawal that carries them all must fit in one message.
_MAX_TRAILERS = 2


def change(ctx: RuleContext, event: events.Change | FastChange) -> None:
    record_id, version = event.id, event.version
    if ctx.rule.blocked and _ignore_if_blocked(ctx, record_id):
        return
    row = ctx.rows.get((ctx.name, record_id)) or ctx.new_row()
    if not _admit(ctx, record_id, row, version):
        return
    if row.merged_into is not None and (survivor := resolve_merged(ctx, record_id, row)):
        _admit(ctx, *survivor, None)
        show_live(ctx, *survivor, None, NULL, None, "changed")
        return
    row.called_off = False
    if event.table is not None:
        row.table = event.table
    show_live(ctx, record_id, row, version, as_raw(event.data), event.payload, "changed")


def resolve_merged(ctx: RuleContext, record_id: str, row: Row) -> tuple[str, Row] | None:
    """A merged record's survivor. If that has been purged, the record becomes a new one of its own."""
    survivor = duplicates.survivor_of(ctx, record_id, row)
    if survivor is None:
        row.merged_into, row.sent, row.remote_id = None, "", None
        ctx.save(record_id, row)
    return survivor


def show_live(
    ctx: RuleContext,
    record_id: str,
    row: Row,
    version: int | None,
    data: Raw,
    payload: str | None,
    reason: marks.ClearReason,
) -> None:
    """The source has this record: undo any mark, deletion or withdrawal, and emit the data if it is new."""
    withdrawal = None
    if row.withdrawal and blocks.find(ctx, ctx.rule, record_id) is not None:
        return
    if row.marked:
        marks.clear(ctx, record_id, row, reason)
    elif row.waiting:
        marks.note_return(ctx, row, waiting.call_off(ctx, row, "came_back"))
    elif row.withdrawal:
        withdrawal = withdrawals.take_back(ctx, row)
        marks.note_return(ctx, row, withdrawal.deletion)
    if (ctx.rule.policy.guard_fields or row.blanking) and data != NULL:
        listing = ctx.rule.listing.name if ctx.rule.listing and reason == "listed" else None
        passing = blanking.guard(ctx, record_id, row, version, data, payload, listing)
        version, data, payload = (None, NULL, None) if passing is None else (version, passing, payload)
    if data == NULL:
        data = row.data
        version = row.data_version if version is None else version
    pending = row.pending
    unsent = not row.in_target if pending is None else not pending.number or version != row.data_version
    if payload is not None or (row.data == NULL and data != NULL) or not same_data(row.data, data):
        emitter.upsert(ctx, record_id, row, version, data, payload)
    elif unsent:
        # A change that was deferred is still the one to send, and keeps its payload.
        emitter.upsert(ctx, record_id, row, version, data, None if pending is None else row.payload)
    if withdrawal is not None:
        withdrawals.settle_candidate(ctx, withdrawal, restored=True)


def deletion(ctx: RuleContext, event: events.Deletion | FastDeletion) -> None:
    rule, record_id = ctx.rule, event.id
    if rule.blocked and _ignore_if_blocked(ctx, record_id):
        return
    row, known = ctx.find(record_id), rule.known
    ignoring = rule.policy.delete_policy == "ignore"
    if row is None and not ignoring:
        row = ctx.new_row()
        emitter.enter_target(ctx, record_id, row)
    if row is not None and not _admit(ctx, record_id, row, event.version):
        return
    if row is not None and row.merged_into is not None:
        ctx.emit_record_outcome("ignored", record_id, reason="merged")
    elif row is None or ignoring:
        ctx.emit_record_outcome("ignored", record_id, reason="policy")
    elif event.trailer and (row.called_off or not row.live):
        _add_trailer(ctx, record_id, row, event.payload)
    elif row.live:
        moved = event.move and rule.policy.allow_moves
        _delete(
            ctx, row, Deletion(record_id, ctx.now, known, "move" if moved else "deletion", event.batch, event.payload)
        )


def truncate_rows(ctx: RuleContext, job: TruncateRows) -> Work:
    rule = ctx.rule
    ignoring = rule.policy.delete_policy == "ignore"
    if job.table is not None and job.shared is None:
        yield from _look_for_other_tables(ctx, job)
    for (_, job.after), row in ctx.rows.scan(ctx.name, after=(ctx.name, job.after)):
        if job.shared and row.table is None:
            job.unplaced += row.live
        elif job.shared and row.table != job.table:
            job.others += 1
        elif row.live and ignoring:
            ctx.emit_record_outcome("ignored", job.after, reason="policy")
        elif row.merged_into is None and not row.withdrawal:
            _admit(ctx, job.after, row, None)
            if row.live:
                job.count += 1
                _delete(ctx, row, Deletion(job.after, ctx.now, rule.known, batch=job.batch))
        yield
    # `assume_known` is of all the rule's tables together.
    expected = max(rule.policy.assume_known - job.others, job.count + job.unplaced)
    if job.count < expected and not ignoring:
        ctx.alert("truncate_partial", job.count, limit=expected)


def _look_for_other_tables(ctx: RuleContext, job: TruncateRows) -> Work:
    """A row with no table is taken for the truncated table's only if there is no sign of another."""
    for (_, job.after), row in ctx.rows.scan(ctx.name, after=(ctx.name, job.after)):
        if row.table not in (None, job.table):
            job.shared = True
            break
        yield
    job.shared, job.after = bool(job.shared), ""


def _ignore_if_blocked(ctx: RuleContext, record_id: str) -> bool:
    if is_blocked := blocks.find(ctx, ctx.rule, record_id) is not None:
        ctx.emit_record_outcome("ignored", record_id, reason="blocked")
    return is_blocked


def _admit(ctx: RuleContext, record_id: str, row: Row, version: int | None) -> bool:
    """Store the event's version and time in the row. False if the event is stale."""
    if version is not None:
        if row.version is not None and version < row.version:
            ctx.emit_record_outcome("ignored", record_id, reason="stale")
            return False
        row.version = version
    row.event_ms, row.event_listing = ctx.task.now, ctx.rule.listings
    ctx.rows.put((ctx.name, record_id), row)
    return True


def _delete(ctx: RuleContext, row: Row, gone: Deletion) -> None:
    if row.marked:
        marks.drop(ctx, gone.id, row)
    if gone.cause == "move":
        waiting.drop_blanking(ctx, row)
        withdrawals.withdraw(ctx, row, gone)
    else:
        waiting.add(ctx, row, gone)


def _add_trailer(ctx: RuleContext, record_id: str, row: Row, payload: str | None) -> None:
    """A trailer is dropped, queued or emitted according to what became of the deletion before it."""
    if payload is None or row.called_off:
        return
    if row.waiting:
        first = ctx.waiting[ctx.name, row.waiting]
        first.trailers = [*first.trailers, payload][-_MAX_TRAILERS:]
        ctx.waiting.put((ctx.name, row.waiting), first)
    else:
        emitter.send(ctx, record_id, row, "trailer", {"payload": payload})
