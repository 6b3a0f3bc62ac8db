"""What Kafka Connect's converters write, read as JSON: with or without the schema wrapper, or Avro."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
from msgspec import Raw

from ...schemas.jsontext import NULL, dumps
from ...schemas.rejections import InputError
from .config import Format

if TYPE_CHECKING:
    from .avro import Avro

Fields = dict[str, Raw]
Columns = dict[str, object]
"""Values in the form in which they are written back: JSON text, or what the Avro reader gave."""

_read_fields = msgspec.json.Decoder(Fields).decode
_read_any = msgspec.json.Decoder(Raw).decode


def is_object(text: Raw | None) -> bool:
    return text is not None and memoryview(text)[0] == 0x7B


def columns_of(row: object) -> Columns:
    """Empty for what is not an object, such as a MongoDB document, which Debezium writes as a string."""
    if isinstance(row, Raw):
        return {**_read_fields(row)} if is_object(row) else {}
    return {**row} if isinstance(row, dict) else {}


def _parse(text: bytes | Raw) -> tuple[Raw, Fields | None]:
    try:
        return Raw(text), _read_fields(text)
    except msgspec.ValidationError:
        return _read_any(text), None


def _is_wrapper(fields: Fields) -> bool:
    """A table can have columns named `schema` and `payload`, but a column's value is never an object."""
    return len(fields) == 2 and "payload" in fields and (is_object(schema := fields.get("schema")) or schema == NULL)


class Converters:
    def __init__(self, settings: Format) -> None:
        self._avro: Avro | None = None
        if settings.schema_registry:
            from . import avro

            self._avro = avro.Avro(settings)

    def read(self, encoded: bytes) -> tuple[Raw, Fields | None]:
        """A key or value as JSON, and its fields if it is an object. Raises `InputError` or `RegistryUnavailable`."""
        try:
            if encoded[:1] == b"\0":
                return _parse(dumps(self._registry().read(encoded)))
            if not encoded.isascii():
                encoded.decode()
            text, fields = _parse(encoded)
            return _parse(fields["payload"]) if fields and _is_wrapper(fields) else (text, fields)
        except UnicodeDecodeError as error:
            raise InputError("invalid", f"is not UTF-8: see byte {error.start}") from None
        except msgspec.DecodeError as error:
            raise InputError("invalid", f"is not JSON: {error if encoded.strip() else 'it is empty'}") from None
        except RecursionError:
            raise InputError("too_large", "nests too deep") from None

    def fields(self, encoded: bytes) -> Columns:
        """The fields of an object that `read` has accepted."""
        return columns_of(self._registry().read(encoded) if encoded[:1] == b"\0" else self.read(encoded)[0])

    def rewrite(self, encoded: bytes, edit: Callable[[Columns], Columns | None]) -> bytes | None:
        """An object with its fields edited, in the same format and under the same schema. None if `edit` gives that."""
        if encoded[:1] == b"\0":
            edited = edit(self._registry().read(encoded))
            return None if edited is None else self._registry().write(edited, like=encoded)
        outer = _read_fields(encoded)
        wrapped = _is_wrapper(outer)
        edited = edit({**(_read_fields(outer["payload"]) if wrapped else outer)})
        if edited is None:
            return None
        return dumps({**outer, "payload": edited} if wrapped else edited)

    def _registry(self) -> "Avro":
        if self._avro is None:
            raise InputError("invalid", "begins with a zero byte, as Avro does, but schema_registry is not set")
        return self._avro
