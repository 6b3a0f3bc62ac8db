"""A row's id, from its key. It depends on the columns' values alone, so a new schema version changes no id."""

from hashlib import sha256

from msgspec import Raw

from ...schemas.jsontext import canonical, loads
from .converters import Fields

# A longer id is cut to this and given a hash. It is then still longer, so it cannot equal an id that was not cut.
_WHOLE_BYTES = 440


def row_id(key: Raw, columns: Fields | None) -> str:
    """The value of a key's one column, or else the key as JSON with its columns sorted."""
    value = next(iter(columns.values())) if columns and len(columns) == 1 else key
    text = bytes(value)
    if text.isdigit():
        return bounded(text)
    if text[:1] == b'"':
        plain = loads(text).encode()
        if plain and plain[:1] not in b'{"':
            return bounded(plain)
    elif text[:1] == b"-":
        return bounded(text)
    return bounded(canonical(key))


def bounded(text: bytes) -> str:
    if len(text) <= _WHOLE_BYTES:
        return text.decode()
    return f"{text[:_WHOLE_BYTES].decode(errors='ignore')}#{sha256(text).hexdigest()}"
