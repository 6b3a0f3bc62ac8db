"""Fields that stored records have and that a whole export lacks, as when a heading was renamed. Their values stay.

A page states the fields that its export has shown so far. An entry that lacks any other keeps the stored value, but
only the listing's end can tell whether the field is gone: in JSON it may come in a later record. So the entry is put
aside, and applied again without the values that proved to be no loss.
"""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Raw

from ...schemas.field_names import loose_name
from ...schemas.jsontext import NULL, dumps, read_fields
from ...schemas.limits import MAX_DATA_BYTES
from ...schemas.record_events import ExportFields
from ..context import Work
from . import ledger, listing_warnings, presence
from .jobs import SettleFields
from .rule_context import RuleContext
from .state import Listing, MissingField, Row, Rule, Sampled

Path = tuple[str, ...]

_FEW_RECORDS = 5
_MAX_MISSING_FIELDS = 500
_SAMPLE_FIELDS = 20


class Shown:
    """The fields that an export has shown. Names match as a target matches them, in any case and word breaks."""

    def __init__(self, fields: ExportFields | dict[str, Any]) -> None:
        fields = dict(fields)
        self._seen = _loosened(fields["seen"])
        self._only = None if fields["only"] is None else set(map(loose_name, fields["only"]))

    def lacks(self, path: Sequence[str]) -> bool:
        if self._only is not None and loose_name(path[0]) not in self._only:
            return False
        return not (self._has(path) or self._has([part for name in path for part in name.split(".")]))

    def _has(self, path: Sequence[str]) -> bool:
        level: Any = self._seen
        for name in path:
            if not isinstance(level, dict):
                return True
            if (level := level.get(loose_name(name))) is None:
                return False
        return True


def keep_missing(ctx: RuleContext, shown: Shown, record_id: str, row: Row, data: Raw) -> Raw:
    """An entry's data, with the stored values of the fields that the export has not shown."""
    rule, kept = ctx.rule, []
    # What an adoption read from the target was never in an export.
    if rule.accepted is not None and rule.accepted.adopt and not row.sent:
        return data

    def keeps(path: Path) -> bool:
        name = ".".join(path)
        if not _is_lost(rule, shown, path) or (name not in rule.lacked and len(rule.lacked) >= _MAX_MISSING_FIELDS):
            return False
        rule.lacked.setdefault(name, MissingField(path)).records += 1
        kept.append(name)
        return True

    merged = _with_stored(row.data, data, keeps)
    if any(name not in rule.missing_fields for name in kept):
        ctx.put_aside.put((ctx.name, record_id), data)
        _note_stand_ins(rule, row.data, data)
    return merged


def on_listing_closed(ctx: RuleContext, listing: Listing, fields: ExportFields | None, *, whole: bool) -> None:
    """Without `fields`, as for a listing that was abandoned, nothing more is known and the kept values stay."""
    rule = ctx.rule
    lacked, rule.lacked = rule.lacked, {}
    if fields is not None:
        shown, most = Shown(fields), min(_FEW_RECORDS, listing.known // 2, listing.received // 2)
        # A field that only a few records had is taken for an optional one, which has been cleared.
        many = {name: field for name, field in lacked.items() if field.records > most}
        missing = {
            name: field for name, field in (rule.missing_fields | many).items() if _is_lost(rule, shown, field.path)
        }
        rule.missing_fields = dict(list(missing.items())[:_MAX_MISSING_FIELDS])
    elif whole:
        rule.missing_fields = {}
    if not (names := list(rule.missing_fields)):
        rule.stand_ins = []
    listing_warnings.update(ctx, "fields_missing", Sampled(len(names), names[:_SAMPLE_FIELDS]), listing.name)
    if lacked:
        is_settled = fields is None or lacked.keys() <= rule.missing_fields.keys()
        ctx.start(SettleFields(ctx.name, None if is_settled else listing))


def settle(ctx: RuleContext, job: SettleFields) -> Work:
    def keeps(path: Path) -> bool:
        return ".".join(path) in ctx.rule.missing_fields

    for (_, job.after), data in ctx.put_aside.scan(ctx.name, after=(ctx.name, job.after)):
        ctx.put_aside.delete((ctx.name, job.after))
        row = job.listing and ctx.find(job.after)
        if job.listing and row and row.live and not presence.has_newer_evidence(ctx, job.listing, row):
            ledger.show_live(ctx, job.after, row, row.data_version, _with_stored(row.data, data, keeps), None, "listed")
        yield


def _is_lost(rule: Rule, shown: Shown, path: Path) -> bool:
    if ".".join(path) in rule.stand_ins and not all(shown.lacks(each.path) for each in rule.missing_fields.values()):
        return False
    return shown.lacks(path)


def _note_stand_ins(rule: Rule, stored: Raw, data: Raw) -> None:
    def note(path: Path) -> bool:
        if (name := ".".join(path)) not in rule.stand_ins and len(rule.stand_ins) < _MAX_MISSING_FIELDS:
            rule.stand_ins.append(name)
        return False

    _with_stored(data, stored, note)


def _with_stored(stored: Raw, data: Raw, keeps: Callable[[Path], bool], above: Path = ()) -> Raw:
    """`data`, with the values that only `stored` has and that `keeps` picks. If they do not fit, `stored` stands."""
    if stored == data or NULL in (stored, data) or not all(bytes(each).startswith(b"{") for each in (stored, data)):
        return data
    fields, changed = read_fields(data), False
    for name, value in read_fields(stored).items():
        if (new := fields.get(name)) is not None:
            fields[name] = _with_stored(value, new, keeps, (*above, name))
            changed |= fields[name] is not new
        elif keeps((*above, name)):
            fields[name], changed = value, True
    if not changed:
        return data
    return Raw(merged) if len(merged := dumps(fields)) <= MAX_DATA_BYTES else stored


def _loosened(tree: dict[str, Any]) -> dict[str, Any]:
    return {loose_name(name): _loosened(below) if isinstance(below, dict) else True for name, below in tree.items()}
