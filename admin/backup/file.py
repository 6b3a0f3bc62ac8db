"""The backup file: gzip around a line of JSON with the versions, and then blocks of MessagePack, each after its length.

gzip's checksum finds damage, and the last block shows that nothing was cut off.
"""

import gzip
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Final, TypeVar

import msgspec

from ...schemas.topics import Side, Topic
from ...tables.header import FORMAT
from ..errors import SetupError
from .groups import Gate, Group

T = TypeVar("T")

FILE_FORMAT: Final = 1
_BLOCK_BYTES = 1024 * 1024
_LARGEST_BLOCK_BYTES = 64 * _BLOCK_BYTES
_ITEM_OVERHEAD_BYTES = 64


class _Versions(msgspec.Struct):
    holdback_backup: int
    state_format: int


class Preamble(msgspec.Struct, tag="origin"):
    """The first block."""

    made_ms: int
    cluster_id: str | None
    """None for the embedded log."""
    groups: list[Group]
    gates: list[Gate]


Row = tuple[str, bytes, bytes]
"""Its rule or tenant, its key and its value."""


class Rows(msgspec.Struct, tag="rows"):
    side: Side
    rows: list[Row]


Outcome = tuple[int, int, int, bytes | None, bytes]
"""The partition, offset, time, key and value that a message had."""


class Outcomes(msgspec.Struct, tag="outcomes"):
    topic: Topic
    outcomes: list[Outcome]


class End(msgspec.Struct, tag="end"):
    headers: dict[Side, bytes]
    """Each serves for every partition of its side."""
    owners: dict[Side, int]
    """How many rules, and how many tenants."""


Block = Preamble | Rows | Outcomes | End
_decode_block = msgspec.msgpack.Decoder(Block).decode


def in_blocks(items: Iterable[T], size_bytes: Callable[[T], int]) -> Iterator[list[T]]:
    block: list[T] = []
    size = 0
    for item in items:
        block.append(item)
        if (size := size + size_bytes(item) + _ITEM_OVERHEAD_BYTES) >= _BLOCK_BYTES:
            yield block
            block, size = [], 0
    if block:
        yield block


def write_file(path: Path, blocks: Iterable[Block]) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) as packed:
            packed.write(msgspec.json.encode(_Versions(FILE_FORMAT, FORMAT)) + b"\n")
            for block in map(msgspec.msgpack.encode, blocks):
                packed.write(len(block).to_bytes(4) + block)
        file.flush()
        os.fsync(file.fileno())


def is_backup(path: Path) -> bool:
    with gzip.open(path) as packed:
        return _read_versions(packed) is not None


def read_file(file: BinaryIO) -> Iterator[Block]:
    """Raises `SetupError`. `End` comes only once the whole file has been found sound."""
    file.seek(0)
    with gzip.GzipFile(mode="rb", fileobj=file) as packed:
        if (versions := _read_versions(packed)) is None:
            raise SetupError(f"{file.name} is not a Holdback backup, or its beginning is damaged")
        if versions.holdback_backup > FILE_FORMAT or versions.state_format > FORMAT:
            raise SetupError(
                f"{file.name} has file format {versions.holdback_backup} and state format {versions.state_format}, "
                f"and this release reads up to {FILE_FORMAT} and {FORMAT}: upgrade Holdback"
            )
        try:
            while not isinstance(block := _read_block(packed), End):
                yield block
            if packed.read(1):
                raise ValueError("it goes on after its last block")
        except EOFError:
            raise SetupError(f"{file.name} is cut short: copy it again, or use another backup") from None
        except (gzip.BadGzipFile, zlib.error, msgspec.DecodeError, ValueError) as error:
            raise SetupError(f"{file.name} is damaged ({error}): copy it again, or use another backup") from None
    yield block


def _read_versions(packed: gzip.GzipFile) -> _Versions | None:
    try:
        return msgspec.json.decode(packed.readline(1024), type=_Versions)
    except (gzip.BadGzipFile, zlib.error, EOFError, msgspec.DecodeError, UnicodeError):
        return None


def _read_block(packed: gzip.GzipFile) -> Block:
    length = packed.read(4)
    if (size := int.from_bytes(length)) > _LARGEST_BLOCK_BYTES:
        raise ValueError(f"a block claims to have {size} bytes")
    if len(length) < 4 or len(packed_block := packed.read(size)) < size:
        raise EOFError
    block: Block = _decode_block(packed_block)
    return block
