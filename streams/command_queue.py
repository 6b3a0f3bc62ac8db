"""Commands that have been read, and wait until `records` has caught up with them."""

from collections.abc import Iterator

from ..agents.context import Context
from ..tables.table import Stored, Table


class Queued(Stored):
    time_ms: int
    text: str
    overtaken: bool = False
    """A later command jumped the queue and voided this one."""


class CommandQueue:
    def __init__(self, context: Context) -> None:
        self._table: Table[tuple[int], Queued] = Table(context.txn, b"!", (int,), Queued)
        self._header = context.header
        self.first = next(iter(self), None)

    def __iter__(self) -> Iterator[tuple[int, Queued]]:
        cursor = self._header.command_cursor
        return ((key[0], queued) for key, queued in self._table.scan(after=(cursor - 1,) if cursor else None))

    def put(self, offset: int, queued: Queued) -> None:
        self._table.put((offset,), queued)
        if self.first is None or self.first[0] == offset:
            self.first = offset, queued

    def pop(self) -> Queued:
        assert self.first is not None
        offset, queued = self.first
        self._table.delete((offset,))
        self._header.command_cursor = offset + 1
        self.first = next(iter(self), None)
        return queued
