"""Changes that blank a guarded field. Each waits in the queue of deletions, while the target keeps the old value."""

import msgspec
from msgspec import Raw

from ...schemas.jsontext import NULL, dumps, is_blank, loads_outcome, same_data
from . import counts, waiting
from .rule_context import RuleContext
from .state import Deletion, Row

_read_fields = msgspec.json.Decoder(dict[str, Raw]).decode


def guard(
    ctx: RuleContext, record_id: str, row: Row, version: int | None, data: Raw, payload: str | None, listing: str | None
) -> Raw | None:
    """The data that may go to the target now. None if nothing may: a `payload` cannot be sent in part."""
    blanked = {} if row.data == NULL or row.data == data else _blanked(ctx.rule.policy.guard_fields, row.data, data)
    earlier = ctx.waiting[ctx.name, row.blanking] if row.blanking else None
    if earlier is not None and earlier.fields != list(blanked):
        # A field that is newly blank must wait its own delay, and no finding has counted it.
        waiting.call_off(ctx, row, "replaced" if blanked else "came_back")
        earlier = None
    if not blanked:
        return data
    if earlier is None:
        blanking = Deletion(record_id, ctx.now, ctx.rule.known, "blanking", payload=payload, fields=list(blanked))
        blanking.data, blanking.version, blanking.listing = data, version, listing
        blanking.counted_as = counts.tally_names(ctx.rule, blanking.fields)
        waiting.add(ctx, row, blanking)
    elif (earlier.version, earlier.payload) != (version, payload) or not same_data(earlier.data, data):
        earlier.data, earlier.version, earlier.payload = data, version, payload
        ctx.waiting.put((ctx.name, row.blanking), earlier)
    return None if payload is not None else Raw(dumps(_read_fields(data) | blanked))


def _blanked(guarded: tuple[str, ...], old: Raw, new: Raw) -> dict[str, Raw]:
    """The old value of each guarded field that had one and now has none, by name."""
    before, after = _read_fields(old), _read_fields(new)
    names = before if "*" in guarded else before.keys() & guarded
    changed = sorted(name for name in names if before[name] != after.get(name))
    return {name: before[name] for name in changed if _is_blank(after.get(name, NULL)) and not _is_blank(before[name])}


def _is_blank(text: Raw) -> bool:
    return is_blank(loads_outcome(bytes(text)))
