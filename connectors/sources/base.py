"""What a kind of source has to provide."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from ...schemas.times import format_time, to_ms
from .errors import SourceError, check_running
from .repeats import first_of_each, last_of_each
from .shape import Shape

Row = dict[str, Any]
Rows = Iterator[tuple[int, Row | SourceError]]
"""Pairs of a row number and a row. A row that cannot be read is a `SourceError`, and reading goes on after it."""


@dataclass
class Export:
    """One read of a source. Iterating `rows` raises `SourceError` if the read ends early."""

    rows: Rows
    watermark: str
    as_of: datetime | None
    shape: Shape
    unit: str = "row"
    """What messages call a row, as in "line 3"."""
    total: int | None = None
    """How many distinct ids the source says that it holds."""
    fraction: Callable[[], float] | None = None
    is_listing: bool = True
    """False if the rows are only those that changed."""
    is_grid: bool = False
    """Every value is text, and the rows have their fields in one order. That spares each row some work."""
    is_deletion: Callable[[Row], bool] | None = None
    """Set if the rows are a changelog, in which a later row can update or delete a record."""
    acknowledge: Callable[[], None] | None = None
    """Called once all that was read is durable."""

    def chosen_rows(self, stopping: threading.Event) -> Rows:
        """`rows`, less those that `on_duplicate` passes over. In a changelog, every row counts."""
        if self.is_deletion or self.shape.on_duplicate == "error":
            return self.rows
        if self.shape.on_duplicate == "first":
            return first_of_each(self.rows, self.shape)
        return last_of_each(self.rows, self.shape, stopping)

    def live_ids(self, stopping: threading.Event) -> Iterator[str]:
        for _, row in self.chosen_rows(stopping):
            check_running(stopping)
            if isinstance(row, SourceError):
                raise row
            if not self.shape.is_deleted(row):
                yield self.shape.id(row)


class Origin:
    """A configured source. It holds no connection between calls, so threads may share it."""

    name: str
    """For messages, so it holds no secret."""
    scope: tuple[object, ...]
    """The options that decide which records are listed."""
    shape: Shape
    can_check = False
    check_is_lookup = False
    """Checks use a separate URL or query, which would report every id as absent if it were mistyped."""

    def open(self, stopping: threading.Event) -> AbstractContextManager[Export]:
        raise NotImplementedError

    def look_up(self, ids: Collection[str], stopping: threading.Event) -> Iterator["Found"]:
        """Give an answer for each id, or raise `SourceError` for all that are left."""
        raise NotImplementedError

    def scan_for(self, ids: Collection[str], stopping: threading.Event) -> Iterator["Found"]:
        """Answer from a fresh read, which matches ids just as a listing does."""
        unseen = set(ids)
        with self.open(stopping) as export:
            for record_id in export.live_ids(stopping):
                if record_id in unseen:
                    unseen.remove(record_id)
                    yield Found(record_id, True, in_scope=True)
                if not unseen:
                    return
        yield from (Found(record_id, False, in_scope=True) for record_id in unseen)


@dataclass(frozen=True)
class Found:
    id: str
    present: bool | SourceError
    in_scope: bool
    """The check used the listing's predicate. Otherwise its predicate is `exists`."""

    @property
    def answer(self) -> Literal["present", "absent", "error"]:
        if isinstance(self.present, SourceError):
            return "error"
        return "present" if self.present else "absent"


def stamp(as_of: datetime | None = None) -> tuple[str, datetime]:
    """The watermark and `as_of` of an export that is identified by its time, which is now by default."""
    now = datetime.now(UTC)
    return format_time(to_ms(as_of or now)), min(as_of or now, now)
