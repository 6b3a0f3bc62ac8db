"""One row for each id, where a source repeats ids and `on_duplicate` says which row stands."""

import pickle
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

from .errors import SourceError, check_running
from .shape import Shape

_Numbered = tuple[int, dict[str, Any] | SourceError]


def first_of_each(rows: Iterator[_Numbered], shape: Shape) -> Iterator[_Numbered]:
    seen: set[str | None] = set()
    for number, row in rows:
        if (record_id := _id_of(row, shape)) is None or record_id not in seen:
            seen.add(record_id)
            yield number, row


def last_of_each(rows: Iterator[_Numbered], shape: Shape, stopping: threading.Event) -> Iterator[_Numbered]:
    """Rows wait in a temporary file. Sent as they come, an id's earlier rows would update its record at every read."""
    last_index: dict[str | None, int] = {}
    count, failure = 0, None
    try:
        with tempfile.TemporaryFile() as spool:
            try:
                for number, row in rows:
                    check_running(stopping)
                    record_id = _id_of(row, shape)
                    try:
                        spool.write(pickle.dumps((record_id, number, row)))
                    except RecursionError:
                        spool.write(pickle.dumps((record_id, number, SourceError("it nests too deeply"))))
                    last_index[record_id] = count
                    count += 1
            except SourceError as error:
                failure = error
            spool.seek(0)
            for index in range(count):
                record_id, number, row = pickle.load(spool)
                if record_id is None or last_index[record_id] == index:
                    yield number, row
    except OSError as error:
        raise SourceError(f"its rows cannot be read into a temporary file: {error.strerror}") from None
    if failure:
        raise failure


def _id_of(row: dict[str, Any] | SourceError, shape: Shape) -> str | None:
    """None for a bad row, which is passed on to be reported."""
    try:
        return None if isinstance(row, SourceError) else shape.id(row)
    except (SourceError, UnicodeEncodeError):
        return None
