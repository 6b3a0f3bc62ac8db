"""Keys as bytes, in which all keys that share leading parts form one ordered range.

A key is a table's one-letter prefix and then its parts. Text is UTF-8, ended by 0xFF (which UTF-8 never holds) unless
it is the last part. An integer is eight bytes, big-endian, and not negative.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

Key = tuple[Any, ...]
KeyTypes = tuple[type[str] | type[int], ...]

_END = b"\xff"


def encode(prefix: bytes, key_types: KeyTypes, parts: Key) -> bytes:
    """A whole key, or the start of every key with these leading parts."""
    encoded = prefix + b"".join([part.encode() + _END if type(part) is str else part.to_bytes(8) for part in parts])
    return encoded[:-1] if len(parts) == len(key_types) and key_types[-1] is str else encoded


def encoder(prefix: bytes, key_types: KeyTypes) -> Callable[[Key], bytes]:
    """`encode` for whole keys, with fast paths for the key types that every event uses."""
    if key_types == (str, str):
        return lambda key: b"".join((prefix, key[0].encode(), _END, key[1].encode()))
    if key_types == (str, int):
        return lambda key: b"".join((prefix, key[0].encode(), _END, key[1].to_bytes(8)))
    if key_types == (str,):
        return lambda key: prefix + key[0].encode()
    if key_types == (int, int):
        return lambda key: b"%b%b%b" % (prefix, key[0].to_bytes(8), key[1].to_bytes(8))
    return lambda key: encode(prefix, key_types, key)


def decode(key_types: KeyTypes, encoded: bytes) -> Key:
    parts: list[str | int] = []
    rest = encoded[1:]
    for kind in key_types:
        if kind is str:
            text, _, rest = rest.partition(_END)
            parts.append(text.decode())
        else:
            parts.append(int.from_bytes(rest[:8]))
            rest = rest[8:]
    return tuple(parts)


def decoder(key_types: KeyTypes) -> Callable[[bytes], Key]:
    """`decode`, with a fast path for the keys of a ledger's rows."""

    def two_texts(encoded: bytes) -> Key:
        first, _, second = encoded[1:].partition(_END)
        return first.decode(), second.decode()

    return two_texts if key_types == (str, str) else partial(decode, key_types)


def range_end(start: bytes) -> bytes:
    """The first key that does not begin with `start`."""
    stem = start.rstrip(_END)
    return stem[:-1] + bytes([stem[-1] + 1])
