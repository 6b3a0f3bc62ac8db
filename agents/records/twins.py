"""Twins: a record that a listing lacks, while it has a new id that is the same but for its spelling.

The ids that are new or back since the last accepted listing are filed under their `spellings` keys, and each missing
id is looked up there. So the work grows with what has changed, and an unchanged listing does none.
"""

from ..context import Work
from . import presence, spellings
from .jobs import FindAbsent, ForgetArrivals
from .rule_context import RuleContext
from .state import Listing, Row, Rule


def note_arrival(ctx: RuleContext, record_id: str) -> None:
    ctx.rule.has_arrivals = True
    for key in spellings.index_keys(record_id):
        ctx.arrivals.put((ctx.name, key), record_id)


def rows_before(rule: Rule) -> int:
    """For a listing that starts now. An older version kept no such count, so any row may be the twin of its marks."""
    if rule.listed_rows:
        return rule.listed_rows
    return 1 if rule.marked else rule.rows


def first_new_row(ctx: RuleContext, listing: Listing) -> int:
    """The number from which rows count as new. In a first load none does, since none could be missing."""
    return listing.rows_before or ctx.rule.rows


def find_twin(ctx: RuleContext, job: FindAbsent, record_id: str, row: Row) -> None:
    """Note the twin of a missing record in its row, for as long as listings show that twin."""
    candidates = [row.twin]
    if ctx.rule.has_arrivals:
        candidates += [ctx.arrivals.get((ctx.name, key)) for key in spellings.lookup_keys(record_id)]
    twin_id, twin = _first_shown(ctx, job.listing, candidates)
    if twin_id != row.twin:
        row.twin = twin_id
        ctx.save(record_id, row)
    # If the twin was in the target before this record and has never left, the source has been put right.
    if twin_id is not None and twin is not None and (twin.number > row.number or twin.sent == "restored"):
        job.respelled += 1
        job.respelled_sample = job.respelled_sample or [record_id, twin_id]


def forget_arrivals(ctx: RuleContext, job: ForgetArrivals) -> Work:
    for key, _ in ctx.arrivals.scan(ctx.name, after=(ctx.name, job.after)):
        ctx.arrivals.delete(key)
        job.after = key[1]
        yield
    ctx.rule.has_arrivals = False


def _first_shown(ctx: RuleContext, listing: Listing, ids: list[str | None]) -> tuple[str | None, Row | None]:
    for record_id in filter(None, ids):
        if (row := ctx.find(record_id)) is not None and presence.shows(ctx, listing.number, row):
            return record_id, row
    return None, None
