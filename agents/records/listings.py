"""A listing's start, pages and end."""

from collections.abc import Sequence
from copy import copy

from msgspec import Raw

from ...schemas.jsontext import NULL, as_raw
from ...schemas.record_events import ExportFields, ListingEnd, ListingPage, ListingStart
from ...schemas.rule_outcomes import ListingFault
from ...schemas.times import to_ms
from ..context import Work
from . import age, blocks, delivery, emitter, headings, ledger, marks, presence, stops, twins, versions
from .jobs import ApplyPage, FindAbsent, VoidMarks
from .rule_context import RuleContext
from .state import Listing, Row

_READ_AHEAD_ENTRIES = 128


def start(ctx: RuleContext, event: ListingStart) -> None:
    rule = ctx.rule
    rule.listings += 1
    as_of = (ctx.now, rule.listings)
    same = next((each for each in (rule.previous, rule.accepted) if each and each.watermark == event.watermark), None)
    if event.as_of is not None:
        as_of = (to_ms(event.as_of), rule.listings)
    elif same is not None:
        as_of = (same.as_of_ms, same.as_of_listing)
    if rule.listing is not None:
        reject(ctx, "abandoned")
    listing = Listing(
        rule.listings, event.listing, event.watermark, event.predicate, *as_of, ctx.now, rule.known, event.adopt
    )
    listing.rows_before, listing.first_seen_ms = twins.rows_before(rule), age.made_ms(same) if same else ctx.now
    rule.previous = copy(listing)
    if rule.accepted is not None and listing.as_of_ms < rule.accepted.as_of_ms:
        ctx.emit_rule_outcome("listing.rejected", listing=listing.name, reason="outdated")
        age.watch(ctx)
        return
    rule.listing, rule.lower_versions = listing, {}
    ctx.schedule("abandon", ctx.now + rule.policy.refresh_ms)
    stops.watch_for_healing(ctx)


def page(ctx: RuleContext, event: ListingPage) -> None:
    if _find_open(ctx, event.listing):
        ctx.schedule("abandon", ctx.now + ctx.rule.policy.refresh_ms)
        entries = [(entry.id, entry.version, as_raw(entry.data)) for entry in reversed(event.records)]
        ctx.start(ApplyPage(ctx.name, entries, dict(event.fields) if event.fields else None))


def apply_page(ctx: RuleContext, job: ApplyPage) -> Work:
    listing = ctx.rule.listing
    assert listing is not None
    shown = None if job.fields is None else headings.Shown(job.fields)
    while coming := job.entries[: -_READ_AHEAD_ENTRIES - 1 : -1]:
        keys = [(ctx.name, entry[0]) for entry in coming]
        read = ctx.rows.prefetch(keys)
        has_shortcuts = len(coming) < ctx.task.budget.rows and not ctx.rule.blocked
        if has_shortcuts and len(read) == len(keys) and not any(read.values()) and _may_create_at_once(ctx, listing):
            yield from _create_all(ctx, listing, job, coming)
            continue
        unchanged: list[int] = []
        rows = read.values() if len(read) == len(keys) else map(ctx.rows.get, keys)
        for (record_id, version, data), row in zip(coming, rows, strict=True):
            if has_shortcuts and row is not None and _is_unchanged(row, version, data):
                unchanged.append(row.number)
                continue
            if unchanged:
                yield from _receive_all(ctx, listing, job, unchanged)
                unchanged = []
            job.entries.pop()
            _apply_entry(ctx, listing, shown, record_id, version, data)
            yield
        if unchanged:
            yield from _receive_all(ctx, listing, job, unchanged)


def end(ctx: RuleContext, event: ListingEnd) -> None:
    rule, listing = ctx.rule, _find_open(ctx, event.listing)
    if listing is None:
        return
    if not event.complete or event.count != listing.received:
        reject(ctx, "count_mismatch" if event.complete else "incomplete", event.fields)
        return
    new_predicate = rule.accepted is not None and rule.accepted.predicate != listing.predicate
    _close(ctx, listing)
    headings.on_listing_closed(ctx, listing, event.fields, whole=True)
    versions.on_listing_accepted(ctx, listing)
    burst = marks.count_clears(ctx, listing.cleared, listing.name)
    rule.accepted, rule.clears, rule.listed_rows = listing, 0, rule.rows
    age.watch(ctx)
    ctx.start(FindAbsent(ctx.name, listing, burst, new_predicate))


def reject(ctx: RuleContext, reason: ListingFault, fields: ExportFields | None = None) -> None:
    listing = ctx.rule.listing
    assert listing is not None
    _close(ctx, listing)
    ctx.emit_rule_outcome("listing.rejected", listing=listing.name, reason=reason)
    headings.on_listing_closed(ctx, listing, fields, whole=False)
    age.watch(ctx)
    presence.retain(ctx, listing)
    if marks.count_clears(ctx, listing.cleared, listing.name):
        ctx.start(VoidMarks(ctx.name))


def _find_open(ctx: RuleContext, name: str) -> Listing | None:
    listing = ctx.rule.listing
    if listing is not None and listing.name == name:
        return listing
    ctx.emit_record_outcome("ignored", None, reason="not_open", listing=name)
    return None


def _close(ctx: RuleContext, listing: Listing) -> None:
    ctx.rule.listing, listing.ended_ms = None, ctx.now
    ctx.cancel("abandon")
    stops.watch_for_healing(ctx)


def _is_unchanged(row: Row, version: int | None, data: Raw) -> bool:
    """If so, `_apply_entry` would only note that the entry was received."""
    return (
        data == row.data
        and (version is None or version == row.version)
        and row.in_target
        and not (row.marked or row.waiting or row.withdrawal or row.blanking or row.pending or row.check_clears)
    )


def _may_create_at_once(ctx: RuleContext, listing: Listing) -> bool:
    """Whether `_apply_entry` would do no more with new ids than `_create_all` does."""
    rule = ctx.rule
    return not (
        listing.adopt
        or rule.policy.guard_fields
        or rule.policy.natural_key
        or presence.has_newer_evidence(ctx, listing, Row(rule.rows))
    )


def _create_all(ctx: RuleContext, listing: Listing, job: ApplyPage, entries: list[tuple[str, int | None, Raw]]) -> Work:
    """A shortcut for different ids that are all new, as in a first load."""
    first = ctx.rule.rows
    for record_id, version, data in entries:
        row = ctx.new_row()
        row.listed, row.version = True, version
        emitter.upsert(ctx, record_id, row, version, data, None)
    yield from _receive_all(ctx, listing, job, range(first, ctx.rule.rows))


def _receive_all(ctx: RuleContext, listing: Listing, job: ApplyPage, row_numbers: Sequence[int]) -> Work:
    """Finish with the job's next entries, which are for these rows. Each counts as a step."""
    presence.add_all_received(ctx, listing, row_numbers)
    del job.entries[-len(row_numbers) :]
    ctx.task.steps_left -= len(row_numbers) - 1
    yield


def _apply_entry(
    ctx: RuleContext, listing: Listing, shown: headings.Shown | None, record_id: str, version: int | None, data: Raw
) -> None:
    if ctx.rule.blocked and (number := blocks.find(ctx, ctx.rule, record_id)) is not None:
        presence.add_received(ctx, listing, Row(number))
        return
    row = ctx.find(record_id)
    if row is None:
        row = ctx.new_row()
        row.listed = True
        if listing.adopt:
            delivery.adopt_row(ctx, record_id, row, version, data)
    presence.add_received(ctx, listing, row)
    if row.merged_into is not None and (survivor := ledger.resolve_merged(ctx, record_id, row)):
        (record_id, row), version, data = survivor, None, NULL
        presence.add_survivor(ctx, listing, row)
    if presence.has_newer_evidence(ctx, listing, row):
        return
    if row.check_clears:
        row.check_clears = 0
        ctx.save(record_id, row)
    if row.marked or row.waiting or row.withdrawal:
        twins.note_arrival(ctx, record_id)
    if (
        version is not None
        and row.version is not None
        and version < row.version
        and not versions.are_reset(ctx, listing)
    ):
        versions.note_lower(ctx, record_id, row, data)
        if row.marked:
            marks.clear(ctx, record_id, row, "listed")
        return
    if version is not None and version != row.version:
        row.version = version
        ctx.save(record_id, row)
    if shown is not None and row.data not in (data, NULL):
        data = headings.keep_missing(ctx, shown, record_id, row, data)
    ledger.show_live(ctx, record_id, row, version, data, None, "listed")
