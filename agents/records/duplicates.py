"""The index of natural keys, which finds one real thing under two ids."""

from hashlib import blake2b

import msgspec
from msgspec import Raw

from ...schemas.jsontext import NULL, canonical
from ..context import Work
from .jobs import Reindex
from .rule_context import RuleContext
from .state import Row

_read_fields = msgspec.json.Decoder(dict[str, Raw] | None).decode


def index(ctx: RuleContext, record_id: str, row: Row) -> None:
    """Bring the index in line with a row whose data, or place in the target, has changed."""
    key = _natural_key(row.data, ctx.rule.policy.natural_key) if row.in_target else ""
    if key == row.natural_key:
        return
    if row.natural_key:
        ctx.natural_keys.delete((ctx.name, row.natural_key, record_id))
        if ctx.duplicates.get((ctx.name, record_id)) is not None:
            ctx.duplicates.delete((ctx.name, record_id))
    if key:
        ctx.natural_keys.put((ctx.name, key, record_id), True)
    row.natural_key = key
    ctx.save(record_id, row)


def report(ctx: RuleContext, record_id: str, row: Row) -> None:
    for (_, _, other_id), _ in ctx.natural_keys.scan(ctx.name, row.natural_key):
        if other_id != record_id:
            ctx.duplicates.put((ctx.name, record_id), other_id)
            ctx.emit_record_outcome("duplicate", record_id, of=other_id)
            return


def survivor_of(ctx: RuleContext, record_id: str, row: Row) -> tuple[str, Row] | None:
    """The record that a merged one now stands for, unless that has been purged."""
    while row.merged_into is not None:
        record_id, found = row.merged_into, ctx.find(row.merged_into)
        if found is None:
            return None
        row = found
    return record_id, row


def reindex(ctx: RuleContext, job: Reindex) -> Work:
    for (_, job.after), row in ctx.rows.scan(ctx.name, after=(ctx.name, job.after)):
        index(ctx, job.after, row)
        yield


def _natural_key(data: Raw, names: tuple[str, ...]) -> str:
    """Empty if any field is missing or null: records must not match on a value that neither has."""
    fields = (names and _read_fields(data)) or {}
    values = [fields.get(name, NULL) for name in names]
    if not values or NULL in values:
        return ""
    return blake2b(b",".join(map(canonical, values)), digest_size=16).hexdigest()
