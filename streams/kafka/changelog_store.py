"""This worker's copy of one changelog partition. It may lag the changelog, and never leads it."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Final, NamedTuple, Protocol

import msgspec

from ...tables.errors import CorruptState, DiskFull, FolderInUse, NewerFormat, StateError
from ...tables.header import HEADER_KEY, read_header
from ...tables.rocks import RocksStore
from ...tables.store import Write
from ..clock import wall_ms
from .state_directory import erase
from .topics import Changelog

logger = logging.getLogger(__name__)

# No table's prefix is a zero byte.
OWNER_KEY: Final = b"\0owner"
_PROGRESS_KEY = b"\0progress"
_SHORTEST_DELETION = 3
"""The offsets that a transaction with one deletion takes: the row, the header and the marker."""


class ChangelogGap(Exception):
    """A restored batch does not follow the last one."""


class ChangelogLost(StateError):
    """The changelog does not hold all that was committed to it."""

    def __init__(self, what: str, prefix: str) -> None:
        super().__init__(
            f"{what}. Going on would forget records and repeat outcomes. Put back the brokers' data if you can, or "
            f"start with a new --prefix and an empty folder. To rebuild from the inputs that Kafka still has, "
            f"and publish their outcomes again, delete both changelogs, the group {prefix}.progress "
            "and every worker's data folder"
        )


class ChangelogRecord(Protocol):
    offset: int
    timestamp: int
    key: bytes
    value: bytes | None


class ChangelogFetch(NamedTuple):
    """All that is committed from `begin` up to `end`. Record offsets have gaps, so these bounds prove continuity."""

    begin: int
    end: int
    records: Sequence[ChangelogRecord]
    log_end: int


class _Progress(msgspec.Struct):
    topic_id: str
    next_offset: int
    fresh_ms: int
    """Every deletion that this copy still needs was appended after this time."""


class ChangelogStore:
    def __init__(self, folder: Path, changelog: Changelog) -> None:
        self.folder, self._changelog = folder, changelog
        self._progress: _Progress
        try:
            self._open()
        except (DiskFull, FolderInUse, NewerFormat):
            raise
        except Exception as error:
            # RocksDB reports damage in many ways, so assume it. Any other cause makes the second `_open` fail too.
            logger.warning(
                "Rebuilding %s from its changelog, since it does not open: %s", folder, error.__cause__ or error
            )
            erase(folder)
            self._open()

    @property
    def next_offset(self) -> int:
        return self._progress.next_offset

    def reconcile(self, changelog: Changelog, first: int, end: int, prefix: str) -> None:
        """Make sure that reading on from `next_offset` will give the true state."""
        name, progress = changelog.name, self._progress
        if progress.topic_id != changelog.topic_id:
            raise ChangelogLost(f"{name} has been deleted and created again since {self.folder} was written", prefix)
        if progress.next_offset > end:
            raise ChangelogLost(f"{name} ends at offset {end}, and {self.folder} had read further", prefix)
        # Half, to allow for clocks that differ and for the time that catching up takes.
        too_old = wall_ms() - progress.fresh_ms > changelog.delete_retention_ms / 2
        if too_old and progress.next_offset and end - progress.next_offset >= _SHORTEST_DELETION:
            logger.warning("Rebuilding %s from its changelog, since it may have missed deletions", self.folder)
            self.close(keep=False)
            self._open()
        if first > self.next_offset:
            raise ChangelogLost(f"retention has removed the first {first} offsets of {name}", prefix)

    def restore(self, fetched: ChangelogFetch, until: int | None = None) -> None:
        """Apply what is new in a fetch, as far as the offset before `until`."""
        begin, end = self.next_offset, fetched.end if until is None else min(fetched.end, until)
        if fetched.begin > begin:
            raise ChangelogGap(f"{self.folder} needs offset {begin} of its changelog, and was given {fetched.begin}")
        if end > begin:
            records = [record for record in fetched.records if begin <= record.offset < end]
            rows = {record.key: record.value for record in records}
            rows.pop(OWNER_KEY, None)
            # A copy that starts from nothing needs no deletion that is older than its start.
            fresh_ms = self._progress.fresh_ms if begin else wall_ms()
            self.write(rows.items(), end, max(fresh_ms, records[-1].timestamp) if records else fresh_ms)

    def write(self, writes: Iterable[Write], next_offset: int, fresh_ms: int | None = None) -> None:
        progress = _Progress(self._progress.topic_id, next_offset, fresh_ms or wall_ms())
        self.store.write([*writes, (_PROGRESS_KEY, msgspec.json.encode(progress))])
        self._progress = progress

    def close(self, *, keep: bool = True) -> None:
        try:
            self.store.close()
        except Exception as error:
            # Closing flushes, which a full or damaged disk refuses. The write-ahead log has it all.
            logger.debug("Closing %s: %s", self.folder, error)
        if not keep:
            erase(self.folder)

    def _open(self) -> None:
        self.store = RocksStore(self.folder)
        try:
            read_header(self.store)
            if saved := self.store.get(_PROGRESS_KEY):
                self._progress = msgspec.json.decode(saved, type=_Progress)
            elif self.store.get(HEADER_KEY) is None:
                self._progress = _Progress(self._changelog.topic_id, 0, wall_ms())
            else:
                raise CorruptState(f"{self.folder} has rows, and no place in the changelog")
        except BaseException:
            self.close()
            raise
