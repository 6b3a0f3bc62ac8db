"""Putting a backup into an empty deployment."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from ...schemas.topics import Side, Topic, partition_for
from ...tables.header import HEADER_KEY, LOADING_HEADER, decode_header, write_header
from .deployment import Destination, NewMessage, ShowProgress
from .file import Block, End, Outcomes, Preamble, Rows, read_file
from .groups import NewPositions

_KEEP_THEIR_TIMES = (Topic.RULE_OUTCOMES, Topic.REJECTED)
"""The audit trail is searched by time. The others' retention begins again, so that nothing expires unread."""


def verify(file: BinaryIO, progress: ShowProgress) -> tuple[Preamble, End]:
    """Read it through. Raises `SetupError` if it cannot be loaded."""
    preamble, end = (
        block for block in _blocks(file, "Checking the file", progress) if isinstance(block, Preamble | End)
    )
    assert isinstance(preamble, Preamble) and isinstance(end, End)
    return preamble, end


def load(file: BinaryIO, preamble: Preamble, destination: Destination, now_ms: int, progress: ShowProgress) -> None:
    """`preamble` is what `verify` gave."""
    count = destination.partitions
    positions = NewPositions(preamble.groups, count)
    latest_ms: defaultdict[tuple[Topic, int], int] = defaultdict(int)

    def write_headers(headers: dict[Side, bytes]) -> None:
        for side, header in headers.items():
            destination.write_rows(side, [(partition, HEADER_KEY, header) for partition in range(count)])
        destination.flush()

    def placed(block: Outcomes) -> Iterator[NewMessage]:
        for partition, offset, time_ms, key, value in block.outcomes:
            at = block.topic, (home := positions.place(block.topic, partition, offset, key))
            latest_ms[at] = max(latest_ms[at], min(time_ms, now_ms))
            yield NewMessage(home, latest_ms[at] if block.topic in _KEEP_THEIR_TIMES else None, key, value)

    # 1. From here on, a worker refuses the deployment.
    write_headers(dict.fromkeys(Side, LOADING_HEADER))
    destination.check_alone()
    # 2. The rows and the outcomes.
    for block in _blocks(file, "Loading", progress):
        if isinstance(block, Rows):
            rows = ((partition_for(owner, count), key, value) for owner, key, value in block.rows)
            destination.write_rows(block.side, rows)
        elif isinstance(block, Outcomes):
            destination.append(block.topic, list(placed(block)))
    assert isinstance(block, End)
    destination.flush()
    # 3. Where the connectors and consumers resume.
    destination.commit_groups(positions.groups(), preamble.gates)
    # 4. Everything else is durable, so each partition is whole once it has its header.
    write_headers({side: _header_for(count, header) for side, header in block.headers.items()})


def _header_for(partitions: int, header: bytes) -> bytes:
    return write_header(msgspec.structs.replace(decode_header(header), partitions=partitions))[1] or b""


def _blocks(file: BinaryIO, doing: str, progress: ShowProgress) -> Iterator[Block]:
    size = os.fstat(file.fileno()).st_size
    for block in read_file(file):
        progress(doing, file.tell() / size)
        yield block
