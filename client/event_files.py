"""Events, one to a line, from files and pipes as people really save them."""

import codecs
import json
from collections.abc import Iterator
from io import BufferedIOBase

from ..schemas.limits import MAX_EVENT_BYTES

_READ_BYTES = 1024 * 1024
# Enough of an over-long line for the codec to find it too large.
_KEPT_BYTES = MAX_EVENT_BYTES + 1
_NOT_UTF8 = b"\xff"

Line = tuple[int, bytes]
"""A line's number, from 1, and its text in UTF-8."""


def read_lines(stream: BufferedIOBase) -> Iterator[list[Line]]:
    """The lines that are not blank, in runs. After each run the next read may block, so that is the time to flush.

    A line past the size limit is cut short, and is still past it.
    """
    number, rest, after_return = 1, b"", False
    for block in _utf8_blocks(stream):
        if after_return:
            block = block.removeprefix(b"\n")
        after_return = block.endswith(b"\r")
        # The dot keeps what follows the last line end, which may be nothing, as a part of its own.
        *lines, rest = (rest + block + b".").splitlines()
        rest = rest[:-1][:_KEPT_BYTES]
        if run := [(at, line[:_KEPT_BYTES]) for at, line in enumerate(lines, number) if _is_filled(line)]:
            yield run
        number += len(lines)
    if _is_filled(rest):
        yield [(number, rest)]


def layout_hint(line: bytes) -> str:
    """Words to add to a complaint about a line, if it looks like the start of an array or of indented JSON."""
    text = line.strip()
    if text.startswith(b"[") or text == b"{":
        return f" Each event must be one line: `jq -c '{'.' if text == b'{' else '.[]'}'` makes it so."
    return ""


def _is_filled(line: bytes) -> bool:
    """A line with only a byte order mark is blank: concatenated files can have one on any line."""
    return len(line) > MAX_EVENT_BYTES or bool(line.removeprefix(codecs.BOM_UTF8).strip())


def _utf8_blocks(stream: BufferedIOBase) -> Iterator[bytes]:
    block = stream.read(4)
    encoding = json.detect_encoding(block)
    decoder = None if encoding.startswith("utf-8") else codecs.getincrementaldecoder(encoding)("surrogatepass")
    block = block.removeprefix(codecs.BOM_UTF8) or stream.read1(_READ_BYTES)
    # Damage is passed on as bytes that are not UTF-8, so that the line is rejected rather than altered.
    while block:
        if decoder is not None:
            try:
                block = decoder.decode(block).encode(errors="surrogatepass")
            except UnicodeDecodeError as error:
                raise OSError(f"the input began as {encoding}, and then is not: {error.reason}") from None
        if block:
            yield block
        block = stream.read1(_READ_BYTES)
    if decoder is not None and decoder.getstate()[0]:
        yield _NOT_UTF8
