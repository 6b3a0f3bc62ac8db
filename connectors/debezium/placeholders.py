"""Changes that hold only part of their row: some columns are Debezium's placeholder, or it is a MongoDB patch."""

from base64 import b64encode, urlsafe_b64encode
from hashlib import md5
from uuid import UUID

import msgspec
from msgspec import Raw

from ...schemas.jsontext import canonical, dumps
from .converters import Columns, columns_of
from .meaning import Interpreter, Meaning
from .payload import Record

# An escape such as \u005f makes a character six times as long.
_MAX_ESCAPE_BYTES = 6


class RowChange(msgspec.Struct, gc=False):
    record: Record
    meaning: Meaning
    known: Columns
    unavailable: list[str]
    """The columns that hold the placeholder."""

    @property
    def whole(self) -> bool:
        return not (self.unavailable or self.meaning.patch)


def _spellings(placeholder: bytes) -> set[bytes]:
    """What Debezium puts in a column of each type, as JSON. Avro's bytes compare as base64, as JsonConverter's do."""
    text = placeholder.decode(errors="replace")
    scalars = [text, b64encode(placeholder).decode(), urlsafe_b64encode(placeholder).decode(), placeholder.hex()]
    uuid = UUID(bytes=md5(placeholder, usedforsecurity=False).digest(), version=3)
    arrays = [*([scalar] for scalar in scalars), [str(uuid)], memoryview(placeholder).cast("b").tolist()]
    hstore = {text: text}
    return {dumps(value) for value in (*scalars, *arrays, hstore, dumps(hstore).decode())}


class Placeholders:
    def __init__(self, interpreter: Interpreter, placeholder: bytes) -> None:
        self._interpreter, self._spellings = interpreter, _spellings(placeholder)
        self._max_bytes = _MAX_ESCAPE_BYTES * max(map(len, self._spellings))

    def read(self, record: Record) -> RowChange | None:
        """None if the record is no create or update. Raises `InputError`."""
        meaning = self._interpreter.read(record, 0)
        if meaning.kind != "change" or record.value is None:
            return None
        fields = self._interpreter.converters.fields(record.value)
        columns = columns_of(fields.get("after")) if meaning.enveloped else fields
        unavailable = [name for name, value in columns.items() if self._is_placeholder(value)]
        for name in unavailable:
            del columns[name]
        return RowChange(record, meaning, columns, unavailable)

    def fill(self, change: RowChange, earlier: Columns) -> Record:
        """The record with the earlier value of each unavailable column. Raises `InputError`."""
        values = {name: earlier[name] for name in change.unavailable}

        def filled(fields: Columns) -> Columns:
            return fields | ({"after": columns_of(fields["after"]) | values} if change.meaning.enveloped else values)

        assert change.record.value is not None
        value = self._interpreter.converters.rewrite(change.record.value, filled)
        return msgspec.structs.replace(change.record, value=value)

    def _is_placeholder(self, value: object) -> bool:
        return len(text := dumps(value)) <= self._max_bytes and canonical(Raw(text)) in self._spellings
