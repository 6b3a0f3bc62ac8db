"""Listed records whose version is lower than the ledger's, as after the source was restored from a backup."""

from msgspec import Raw

from ...schemas.jsontext import NULL, same_data
from ...schemas.rule_states import ListingWarningKind
from . import listing_warnings
from .rule_context import RuleContext
from .state import Listing, Row, Sampled

_SAMPLE_IDS = 5
_KINDS: tuple[ListingWarningKind, ...] = ("listed_but_withdrawn", "versions_lower")


def reset(ctx: RuleContext) -> None:
    ctx.rule.versions_reset_from = ctx.rule.listings + 1


def are_reset(ctx: RuleContext, listing: Listing) -> bool:
    """Whether this listing's entries are taken whatever their versions."""
    return 0 < ctx.rule.versions_reset_from <= listing.number


def note_lower(ctx: RuleContext, record_id: str, row: Row, data: Raw) -> None:
    """Count an ignored entry, if the target is the worse for it."""
    if row.live and (data == NULL or same_data(row.data, data)):
        return
    ignored = ctx.rule.lower_versions.setdefault(
        "versions_lower" if row.live else "listed_but_withdrawn", Sampled(0, [])
    )
    ignored.count += 1
    if len(ignored.sample) < _SAMPLE_IDS:
        ignored.sample.append(record_id)


def on_listing_accepted(ctx: RuleContext, listing: Listing) -> None:
    rule = ctx.rule
    for kind in _KINDS:
        listing_warnings.update(ctx, kind, rule.lower_versions.pop(kind, None), listing.name)
    if are_reset(ctx, listing):
        rule.versions_reset_from = 0
