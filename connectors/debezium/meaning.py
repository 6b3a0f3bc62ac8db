"""What one of Debezium's records says about a row."""

from typing import Any, Literal

import msgspec
from msgspec import Raw

from ...schemas.jsontext import NULL, deeper_than
from ...schemas.limits import MAX_DATA_BYTES, MAX_DEPTH
from ...schemas.rejections import InputError
from .config import Format
from .converters import Converters, Fields, is_object
from .ids import bounded, row_id
from .payload import Record
from .source import batch_of, source_of

Kind = Literal["change", "deletion", "truncate", "nothing"]

NEW_KEY, OLD_KEY = "__debezium.newkey", "__debezium.oldkey"
_OPERATIONS: dict[bytes, Kind] = {
    b'"c"': "change",
    b'"r"': "change",
    b'"u"': "change",
    b'"d"': "deletion",
    b'"t"': "truncate",
    b'"m"': "nothing",
}
_DELETED = {b'"true"': True, b"true": True, b'"false"': False, b"false": False}
_NO_DATA = Raw(b"{}")


class Meaning(msgspec.Struct, gc=False):
    kind: Kind
    id: str = ""
    data: Raw | None = None
    batch: str | None = None
    trailer: bool = False
    move: bool = False
    enveloped: bool = False
    """It is a change event, with `op`, `before` and `after`."""
    made_ns: int = 0
    """Debezium's `ts_ns`, `ts_us` or `ts_ms`, or 0 if the record has none."""
    lsn: int = 0
    moved_in: bool = False
    """It is the new row of a primary-key change."""
    table: str | None = None
    patch: bool = False
    """It is a MongoDB update without the document."""

    def event(self, rule: str) -> dict[str, Any]:
        """The record event, without data or payload."""
        event: dict[str, Any] = {"type": self.kind, "rule": rule}
        if self.kind != "truncate":
            event["id"] = self.id
        if self.table and self.kind != "deletion":
            event["table"] = self.table
        if self.batch:
            event["batch"] = self.batch
        if self.trailer:
            event["trailer"] = True
        if self.move:
            event["move"] = True
        return event


class Interpreter:
    def __init__(self, settings: Format) -> None:
        self.converters = Converters(settings)
        self._flattened = settings.flattened

    def read(self, record: Record, offset: int) -> Meaning:
        """Raises `InputError` for whatever is not plainly understood, since that might be a delete."""
        part = "key"
        try:
            name, columns = self.read_key(record.key)
            part = "value"
            meaning = self._value(record, columns)
        except (InputError, msgspec.DecodeError) as error:
            raise InputError(getattr(error, "reason", "invalid"), f"{part}: {error}") from None
        meaning.id = name or _position_id(meaning, record.partition, offset)
        for header, _ in record.headers:
            if header == NEW_KEY:
                meaning.move = meaning.kind == "deletion"
            elif header == OLD_KEY:
                meaning.moved_in = True
        return meaning

    def read_key(self, encoded: bytes | None) -> tuple[str | None, Fields | None]:
        """The row's id and the key's columns."""
        if not encoded:
            return None, None
        try:
            key, columns = self.converters.read(encoded)
        except InputError:
            if encoded[:1] in b"\0{" or not _is_utf8(encoded):
                raise
            return bounded(encoded), None  # a plain text key, as StringConverter writes
        return None if key == NULL else row_id(key, columns), columns

    def _value(self, record: Record, columns: Fields | None) -> Meaning:
        text, fields = (NULL, None) if record.value is None else self.converters.read(record.value)
        if fields is None:
            # Flattening makes a tombstone whose value has a schema, and JsonConverter writes that as JSON's null.
            if text != NULL:
                raise InputError("invalid", "is neither an object nor null")
            return Meaning("deletion", trailer=True)
        if "op" in fields and any(is_object(fields.get(name)) for name in ("source", "after", "before")):
            return _change_event(fields)
        if fields.keys() == {"ts_ms"} and (not columns or columns.keys() == {"serverName"}):
            return Meaning("nothing")
        if "specversion" in fields and ("data" in fields or "data_base64" in fields):
            raise InputError("invalid", "is a CloudEvent, which the gate does not read")
        if self._flattened or "__deleted" in fields or (columns and columns.keys() <= fields.keys()):
            return _row(text, fields, record)
        if "op" in fields:
            return _change_event(fields)
        raise InputError(
            "invalid",
            "is not a change event (it has no op), nor plainly a row (it has neither __deleted nor the key's columns). "
            "If the topic holds flattened rows, set flattened = true",
        )


def _change_event(fields: Fields) -> Meaning:
    meaning = Meaning(_operation(bytes(fields["op"]), "op"), enveloped=True, made_ns=_made_ns(fields, ""))
    source = source_of(fields)
    meaning.table = source.table_name()
    if type(source.lsn) is int:
        meaning.lsn = source.lsn
    if meaning.kind != "change":
        meaning.batch = batch_of(source, fields)
    elif fields.get("after", NULL) != NULL:
        meaning.data = _data(fields["after"])
    elif bytes(fields["op"]) == b'"u"' and (source.connector == "mongodb" or "updateDescription" in fields):
        meaning.patch = True
    else:
        raise InputError("invalid", "after: is null in a create or an update, which some sinks take for a delete")
    return meaning


def _row(text: Raw, fields: Fields, record: Record) -> Meaning:
    """A flattened record. Any one sign of a delete is enough."""
    deleted = _DELETED.get(bytes(fields["__deleted"])) if "__deleted" in fields else False
    if deleted is None:
        raise InputError("invalid", '__deleted: must be "true" or "false"')
    kinds = [
        _operation(b'"%s"' % value.strip(b'"'), name) for name, value in record.headers if name == "__op" and value
    ]
    if fields.get("__op", NULL) != NULL:
        kinds.append(_operation(bytes(fields["__op"]), "__op"))
    kind: Kind = "deletion" if deleted else next((kind for kind in kinds if kind != "change"), "change")
    return Meaning(kind, data=_data(text) if kind == "change" else None, made_ns=_made_ns(fields, "__"))


def _operation(code: bytes, field: str) -> Kind:
    if code not in _OPERATIONS:
        raise InputError("invalid", f"{field}: {code[:40].decode(errors='replace')} is not one of c, r, u, d, t and m")
    return _OPERATIONS[code]


def _made_ns(fields: Fields, prefix: str) -> int:
    for name, unit_ns in (("ts_ns", 1), ("ts_us", 1000), ("ts_ms", 1_000_000)):
        if (stated := fields.get(prefix + name)) and len(stated) < 20 and (digits := bytes(stated)).isdigit():
            return int(digits) * unit_ns
    return 0


def _data(row: Raw) -> Raw:
    """The row for display, or `{}` if it is past the ledger's limits. The sink gets the payload, which is whole."""
    fits = is_object(row) and len(row) <= MAX_DATA_BYTES and not deeper_than(bytes(row), MAX_DEPTH - 1)
    return row if fits else _NO_DATA


def _position_id(meaning: Meaning, partition: int, offset: int) -> str:
    """A record with no key is identified by its offset. A tombstone takes that of the delete just before it."""
    return f"{meaning.kind}@{partition}:{offset - meaning.trailer}"


def _is_utf8(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text
