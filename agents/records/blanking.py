"""Changes that blank a guarded field. Each waits in the queue of deletions, while the target keeps the old value."""

from msgspec import Raw

from ...schemas.field_names import loose_name
from ...schemas.jsontext import NULL, dumps, is_blank, loads_outcome, read_fields, same_data
from ...schemas.limits import MAX_DATA_BYTES
from . import counts, waiting
from .rule_context import RuleContext
from .state import Deletion, Row


def guard(
    ctx: RuleContext, record_id: str, row: Row, version: int | None, data: Raw, payload: str | None, listing: str | None
) -> Raw | None:
    """The data that may go to the target now. None if nothing may, as a `payload` cannot be sent in part."""
    # A `payload` that waited would keep the whole record out of a target that lacks it.
    is_exempt = row.data == NULL or row.data == data or (payload is not None and not row.in_target)
    blanked = {} if is_exempt else _blanked(ctx.rule.policy.guard_fields, row.data, data)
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
    return None if payload is not None else _with_old_values(data, blanked)


def _blanked(guarded: tuple[str, ...], old: Raw, new: Raw) -> dict[str, Raw]:
    """The old value of each guarded field that had one and now has none, by its old name.

    Names match as a target matches them, in any case and word breaks.
    """
    before, after = read_fields(old), read_fields(new)
    wanted, respelled = set(map(loose_name, guarded)), _respelled(before, after)
    blanked = {}
    for name, value in before.items():
        now = after.get(respelled.get(name, name), NULL)
        if value != now and ("*" in wanted or loose_name(name) in wanted) and _is_blank(now) and not _is_blank(value):
            blanked[name] = value
    return dict(sorted(blanked.items()))


def _respelled(before: dict[str, Raw], after: dict[str, Raw]) -> dict[str, str]:
    """The new name of each field that has only changed its spelling."""
    arrived = {loose_name(name): name for name in after if name not in before}
    gone = (name for name in before if name not in after) if arrived else ()
    return {name: arrived[loose_name(name)] for name in gone if loose_name(name) in arrived}


def _with_old_values(data: Raw, blanked: dict[str, Raw]) -> Raw | None:
    """None if they would make the record too large."""
    fields = read_fields(data)
    for name in _respelled(blanked, fields).values():
        del fields[name]
    return Raw(merged) if len(merged := dumps(fields | blanked)) <= MAX_DATA_BYTES else None


def _is_blank(text: Raw) -> bool:
    return is_blank(loads_outcome(bytes(text)))
