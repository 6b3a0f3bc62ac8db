"""Which records each listing showed, kept in bitmaps so that an unchanged listing rewrites no rows."""

from collections.abc import Iterable

from .jobs import DropPresence
from .rule_context import RuleContext
from .state import Listing, Row

_MAX_REJECTED_LISTINGS = 8


def add_received(ctx: RuleContext, listing: Listing, row: Row) -> None:
    listing.received += ctx.presence.add(ctx.name, listing.number, 2 * row.number)


def add_all_received(ctx: RuleContext, listing: Listing, row_numbers: Iterable[int]) -> None:
    listing.received += ctx.presence.add_all(ctx.name, listing.number, [2 * number for number in row_numbers])


def add_survivor(ctx: RuleContext, listing: Listing, row: Row) -> None:
    """An entry for a merged duplicate shows that its survivor is live. It does not count in `received`."""
    ctx.presence.add(ctx.name, listing.number, 2 * row.number + 1)


def shows(ctx: RuleContext, number: int, row: Row) -> bool:
    has = ctx.presence.has
    return has(ctx.name, number, 2 * row.number) or has(ctx.name, number, 2 * row.number + 1)


def shows_every_row(ctx: RuleContext, listing: Listing) -> bool:
    """`received` counts distinct row numbers, and `Rule.rows` all that were ever given out."""
    return listing.received == ctx.rule.rows


def has_newer_evidence(ctx: RuleContext, listing: Listing, row: Row) -> bool:
    """Whether an event or a rejected listing has newer news of this record. If so, the listing must not affect it."""
    if row.event_listing >= listing.number or (row.event_ms, row.event_listing) >= (
        listing.as_of_ms,
        listing.as_of_listing,
    ):
        return True
    showings = ctx.rule.showings
    return bool(showings) and any(as_of > listing.as_of_ms and shows(ctx, number, row) for number, as_of in showings)


def is_absent(ctx: RuleContext, listing: Listing, row: Row) -> bool:
    return row.live and not shows(ctx, listing.number, row) and not has_newer_evidence(ctx, listing, row)


def retain(ctx: RuleContext, rejected: Listing) -> None:
    """Keep a rejected listing's bitmap, so that an older listing does not mark the ids that this one showed."""
    rule = ctx.rule
    if not rejected.received:
        return
    rule.showings = sorted([*rule.showings, (rejected.number, rejected.as_of_ms)], key=lambda showing: showing[1])
    if len(rule.showings) > _MAX_REJECTED_LISTINGS:
        # Merging the oldest bitmap into the next is safe: its ids then look newer, which can only prevent marks.
        ctx.start(DropPresence(ctx.name, rule.showings.pop(0)[0], into=rule.showings[0][0]))


def drop_obsolete(ctx: RuleContext, accepted: Listing) -> None:
    """Listings older than an accepted one are rejected, so no bitmap up to its `as_of` will be consulted again."""
    rule = ctx.rule
    spent = [number for number, as_of_ms in rule.showings if as_of_ms <= accepted.as_of_ms]
    rule.showings = [showing for showing in rule.showings if showing[0] not in spent]
    ctx.start(*(DropPresence(ctx.name, number) for number in (*spent, accepted.number)))
