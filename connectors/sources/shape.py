"""From a source's row to a record's id, version and data."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import Any, Final

from ...schemas.field_names import match
from ...schemas.limits import MAX_NAME_BYTES
from .config import SourceOptions
from .errors import SourceError, quoted
from .ids import normalized

MISSING: Final[Any] = object()

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPELLINGS = {True: ("true", "t", "yes", "y", "1"), False: ("false", "f", "no", "n", "0")}
_INTEGER = re.compile(r"[-+]?\d{1,19}", re.ASCII)
# What a spreadsheet leaves of a long number, or of a formula that failed.
_MANGLED = re.compile(r"\d([.,]\d+)?E\+\d\d|#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!)")
_PART = re.compile(r"((?:[^\\|]|\\.)*)\|", re.DOTALL)


def pick(value: object, path: str) -> Any:
    """The value at a dotted path, or `MISSING`. A key may itself hold dots, as `@odata.nextLink` does."""
    if not isinstance(value, dict):
        return MISSING
    if (key := match(path, value)) is not None:
        return value[key]
    head = path
    while head := head.rpartition(".")[0]:
        if (key := match(head, value)) is not None:
            return pick(value[key], path[len(head) + 1 :])
    return MISSING


def read_time(value: object) -> datetime:
    """An ISO 8601 or HTTP time. One with no offset is in UTC."""
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            time = parse(str(value).strip())
            if (time := time if time.tzinfo else time.replace(tzinfo=UTC)) >= _EPOCH:
                return time.astimezone(UTC)
    raise SourceError(f"{quoted(value)} is not a time since 1970, such as 2026-01-01T09:30:00Z")


class Shape:
    def __init__(self, options: SourceOptions, id_fields: Sequence[str] | None = None) -> None:
        self.id_fields = list(options.id if id_fields is None else id_fields)
        self.on_duplicate = options.on_duplicate
        self._options = options
        self._deleting = {
            name: {text for value in values for text in _spellings(value)}
            for name, values in options.deleted_when.items()
        }

    def require(self, columns: Collection[str]) -> None:
        """Refuse a header that lacks a column that the options name."""
        _require(self._named(), columns)

    def uses(self, column: str) -> bool:
        """Whether a column's values matter. Without `fields`, all become data."""
        names = (part for name in self._named() for part in (name, name.partition(".")[0]))
        return self._options.fields is None or any(match(name, [column]) for name in names)

    def _named(self) -> list[str]:
        options = self._options
        named = [*self.id_fields, *options.required, *options.deleted_when, *(options.fields or ())]
        return [*named, options.version] if options.version else named

    def require_condition(self, columns: Collection[str]) -> None:
        """Refuse a result that lacks a column of `deleted_when`."""
        _require(self._deleting, columns)

    def id(self, row: Mapping[str, Any]) -> str:
        if len(self.id_fields) == 1:
            text = self._part(row, self.id_fields[0])
            empty = not text
        else:
            parts = [self._part(row, name) for name in self.id_fields]
            text = "|".join(part.replace("\\", "\\\\").replace("|", "\\|") for part in parts)
            empty = not any(parts)
        if empty:
            raise SourceError(f"the id ({', '.join(self.id_fields)}) is empty")
        if self._options.fold_case:
            text = text.lower()
        if len(text.encode()) > MAX_NAME_BYTES:
            raise SourceError(f"the id {quoted(text)} is longer than {MAX_NAME_BYTES} bytes")
        return text

    def parts(self, record_id: str) -> dict[str, str]:
        """Split a composite id into its fields, by name. The key `id` has the whole id, unless a field is named so."""
        parts = [record_id]
        if len(self.id_fields) > 1:
            parts = [re.sub(r"\\(.)", r"\1", part, flags=re.DOTALL) for part in _PART.findall(record_id + "|")]
        if len(parts) != len(self.id_fields):
            raise SourceError(f"the id {quoted(record_id)} does not have {len(self.id_fields)} parts")
        return {"id": record_id} | dict(zip(self.id_fields, parts, strict=True))

    def is_deleted(self, row: Mapping[str, Any]) -> bool:
        for name, values in self._deleting.items():
            if (value := pick(row, name)) is not MISSING:
                text = "" if value is None else str(value).strip().lower()
                if text in values or (text and "*" in values):
                    return True
        return False

    def version(self, row: Mapping[str, Any], *, gone: bool) -> int | None:
        """A time becomes its microseconds since 1970. The row of a record that is `gone` may hold only its id."""
        if (name := self._options.version) is None:
            return None
        if (value := pick(row, name)) is MISSING and not gone:
            raise SourceError(f"there is no field {quoted(name)}")
        if value is MISSING or value is None or not (text := str(value).strip()):
            return None
        if _INTEGER.fullmatch(text) and abs(int(text)) < 2**63:
            return int(text)
        try:
            return (read_time(text) - _EPOCH) // timedelta(microseconds=1)
        except SourceError:
            raise SourceError(f"the version {quoted(text)} is neither a 64-bit integer nor an ISO 8601 time") from None

    def data(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        for name in self._options.required:
            if pick(row, name) is MISSING:
                raise SourceError(f"there is no field {quoted(name)}")
        if (names := self._options.fields) is None:
            return row
        return {name: value for name in names if (value := pick(row, name)) is not MISSING}

    def _part(self, row: Mapping[str, Any], name: str) -> str:
        value, options = row[name] if name in row else pick(row, name), self._options
        text = value.strip() if isinstance(value, str) else self._as_text(value, name, row)
        if options.normalize_id or options.pad_id:
            text = normalized(text, options.normalize_id, options.pad_id)
        if ("+" in text or "#" in text) and _MANGLED.fullmatch(text):
            raise SourceError(f"the id {quoted(text)} was spoiled by a spreadsheet: export that column as text")
        return text

    @staticmethod
    def _as_text(value: object, name: str, row: Mapping[str, Any]) -> str:
        if value is MISSING:
            raise SourceError(f"there is no field {quoted(name)}; the fields are {list_names(row)}")
        if isinstance(value, bool | dict | list):
            raise SourceError(f"the id ({name}) must be text or a number, not {quoted(value)}")
        if isinstance(value, Decimal | float) and abs(Decimal(value).adjusted()) < MAX_NAME_BYTES:
            return str(int(value)) if value == int(value) else str(value)
        return "" if value is None else str(value)


def list_names(names: Collection[str]) -> str:
    return ", ".join(quoted(name, 40) for name in list(names)[:20]) + (" and more" if len(names) > 20 else "") or "none"


def _require(names: Iterable[str], columns: Collection[str]) -> None:
    for name in names:
        if match(name, columns) is None and match(name.partition(".")[0], columns) is None:
            raise SourceError(f"there is no column {quoted(name)}; the columns are {list_names(columns)}")


def _spellings(value: bool | int | str) -> tuple[str, ...]:
    return _SPELLINGS[value] if isinstance(value, bool) else (str(value).strip().lower(),)
