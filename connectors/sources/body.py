"""A response's body, decoded within limits."""

import zlib
from collections.abc import Iterator
from typing import Final

import httpx

from .errors import SourceError, quoted

MAX_CONTAINERS: Final = 2_000_000
MAX_VALUES: Final = 8_000_000

_STEP_BYTES = 1024 * 1024


def read_body(response: httpx.Response, max_bytes: int) -> bytes:
    """httpx would unpack each chunk whole, however large it becomes."""
    body = bytearray()
    chunks = _limited(response.iter_raw(), max_bytes)
    encodings = [name.lower() for name in response.headers.get_list("Content-Encoding", split_commas=True)]
    if len(packed := [name for name in encodings if name in ("gzip", "deflate")]) > 2:
        raise SourceError(f"a response is compressed more than twice: {quoted(', '.join(encodings))}")
    for _ in packed:
        chunks = _limited(_unpacked(chunks), max_bytes)
    for chunk in chunks:
        body += chunk
    # Parsed, `{},` takes twenty times its size. Counting these bytes inside texts too errs little, and costs nothing.
    if (containers := body.count(b"{") + body.count(b"[")) > MAX_CONTAINERS:
        raise SourceError(f"a response has more than {MAX_CONTAINERS:,} objects and lists: ask for smaller pages")
    if containers + body.count(b",") > MAX_VALUES:
        raise SourceError(f"a response has more than {MAX_VALUES:,} values: ask for smaller pages")
    return bytes(body).removeprefix(b"\xef\xbb\xbf")


def _limited(chunks: Iterator[bytes], max_bytes: int) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > max_bytes:
            raise SourceError(f"a response is larger than {max_bytes} bytes: ask for smaller pages")
        yield chunk


def _unpacked(chunks: Iterator[bytes]) -> Iterator[bytes]:
    unpacker = None
    try:
        for chunk in filter(None, chunks):
            # Some servers send `deflate` without its zlib header, whose first byte ends in 8. gzip begins with 0x1f.
            has_header = chunk[0] == 0x1F or chunk[0] & 0x0F == 8
            unpacker = unpacker or zlib.decompressobj(zlib.MAX_WBITS + 32 if has_header else -zlib.MAX_WBITS)
            while chunk and not unpacker.eof:
                yield unpacker.decompress(chunk, _STEP_BYTES)
                chunk = unpacker.unconsumed_tail
        if unpacker:
            yield unpacker.flush()
    except zlib.error as error:
        raise httpx.DecodingError(str(error)) from None
