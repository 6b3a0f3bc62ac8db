"""A shortcut past pydantic for a page's entries, when all are plainly valid. For any other page the model decides."""

from typing import Annotated

import msgspec
from msgspec import Raw

from .jsontext import NULL
from .limits import MAX_DATA_BYTES, MAX_NAME_BYTES, MAX_PAGE_ENTRIES


class FastEntry(msgspec.Struct, gc=False):
    # A character is at most four bytes.
    id: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_BYTES // 4)]
    version: int | None = None
    data: Raw = NULL


_read = msgspec.json.Decoder(Annotated[list[FastEntry], msgspec.Meta(max_length=MAX_PAGE_ENTRIES)]).decode


def fast_entries(records: Raw) -> list[FastEntry] | None:
    try:
        entries: list[FastEntry] = _read(records)
    except msgspec.DecodeError:
        return None
    texts = [bytes(entry.data) for entry in entries]
    if len(records) > MAX_DATA_BYTES and max(map(len, texts), default=0) > MAX_DATA_BYTES:
        return None
    return entries if all(text.startswith(b"{") or text == b"null" for text in texts) else None
