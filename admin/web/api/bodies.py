"""A request's body as a run of events, each still the text that was sent, so that no number in it is altered."""

import codecs
import io
import json
from contextlib import suppress
from typing import Final

import msgspec
from fastapi import Request
from starlette.requests import ClientDisconnect

from ....client.event_files import read_lines
from ....schemas.rejections import InputError

MAX_BODY_BYTES: Final = 16 * 1024 * 1024
MAX_BODY_EVENTS: Final = 50_000


class _AnyObject(msgspec.Struct, gc=False):
    pass


_count_objects = msgspec.json.Decoder(list[_AnyObject]).decode
_read_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_read_value = msgspec.json.Decoder(msgspec.Raw).decode


async def read_body(request: Request, max_bytes: int = MAX_BODY_BYTES) -> bytes:
    too_large = InputError("too_large", f"the body is larger than {max_bytes} bytes: send it in parts")
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise InputError("invalid", "Content-Encoding: the body must not be compressed")
    if int(request.headers.get("Content-Length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > max_bytes:
                raise too_large
    except ClientDisconnect:
        raise InputError("invalid", "the body was cut short") from None
    return bytes(body)


def split_events(body: bytes) -> list[tuple[str, bytes]]:
    """One object, an array or JSON Lines. Each event comes with its place, such as `line 3`, for error messages."""
    if not (encoding := json.detect_encoding(body)).startswith("utf-8"):
        try:
            body = body.decode(encoding).encode()
        except UnicodeError:
            raise InputError("invalid", f"the body is neither UTF-8 nor valid {encoding}") from None
    text = body.removeprefix(codecs.BOM_UTF8).strip()
    if not text:
        raise InputError("invalid", "the body is empty: send a JSON object, an array of them, or one to a line")
    try:
        return _array_events(text) if text.startswith(b"[") else _line_events(body, text)
    except RecursionError:
        raise InputError("too_large", "the body nests too deeply") from None


def _array_events(text: bytes) -> list[tuple[str, bytes]]:
    try:
        # Count them as empty structs first: as `Raw`, millions of tiny items would take many times the body's size.
        _check_count(len(_count_objects(text)))
    except msgspec.DecodeError as error:
        raise InputError("invalid", f"the body is not a JSON array of objects: {error}") from None
    return [(f"event {number}", bytes(value)) for number, value in enumerate(_read_array(text), 1)]


def _line_events(body: bytes, text: bytes) -> list[tuple[str, bytes]]:
    with suppress(msgspec.DecodeError):
        return [("line 1", bytes(_read_value(text)))]
    events: list[tuple[str, bytes]] = []
    for lines in read_lines(io.BytesIO(body)):
        _check_count(len(events) + len(lines))
        events += [(f"line {number}", line) for number, line in lines]
    return events


def _check_count(events: int) -> None:
    if events > MAX_BODY_EVENTS:
        raise InputError("too_large", f"the body has more than {MAX_BODY_EVENTS} events: send it in parts")
