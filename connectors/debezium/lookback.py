"""What a row held before one of its records, according to the earlier records on the raw topic."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from ...schemas.jsontext import dumps
from ...schemas.rejections import InputError
from .converters import Columns
from .payload import Record, checksum
from .placeholders import Placeholders
from .reader import RawReader

_REACH_RECORDS = 1_000_000
_HELD_BYTES = 64 * 1024 * 1024
_MAX_PATCHES = 1000


class Fingerprint(NamedTuple):
    """Enough of a record to find it on the raw topic."""

    partition: int
    time_ms: int
    key: bytes | None
    checksum: int

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(record.partition, record.time_ms, record.key, checksum(record))


@dataclass
class Past:
    """A row after an unbroken run of its creates and updates."""

    table: str | None = None
    began: bool = False
    """The run holds the row's creation, or the whole row."""
    columns: Columns = field(default_factory=dict)
    """Each column's latest value other than the placeholder."""
    document: list[Record] = field(default_factory=list)
    """The last record that held all of a MongoDB document, and the patches since."""

    def size_bytes(self) -> int:
        return len(dumps(self.columns)) + sum(len(record.value or b"") for record in self.document)


def look_back(reader: RawReader, placeholders: Placeholders, records: Iterable[Fingerprint]) -> dict[Fingerprint, Past]:
    """The past of each record, in one pass over each partition. It is empty if the topic no longer has the record.

    The answer covers the first record, and as many of the others as fit in memory.
    """
    wanted: dict[int, dict[bytes | None, Fingerprint]] = defaultdict(dict)
    for record in records:
        wanted[record.partition].setdefault(record.key, record)
    found: dict[Fingerprint, Past] = {}
    for partition, by_key in wanted.items():
        found |= _scan(reader, placeholders, partition, by_key, _HELD_BYTES // len(wanted))
    return found


def _scan(
    reader: RawReader,
    placeholders: Placeholders,
    partition: int,
    wanted: dict[bytes | None, Fingerprint],
    max_bytes: int,
) -> dict[Fingerprint, Past]:
    pasts: dict[bytes | None, Past] = {}
    sizes: dict[bytes | None, int] = {}
    # Records without a key have nothing to say which of them are of one row.
    sought, held_bytes = {key for key in wanted if key}, 0
    since_ms = min(record.time_ms for record in wanted.values())
    for record in reader.scan(partition, since_ms, _REACH_RECORDS) if sought else ():
        if (key := record.key) not in sought:
            continue
        if checksum(record) == wanted[key].checksum:
            sought.remove(key)
        else:
            pasts[key] = _advance(pasts.get(key, Past()), record, placeholders)
            held_bytes -= sizes.get(key, 0)
            sizes[key] = pasts[key].size_bytes()
            held_bytes += sizes[key]
            while held_bytes > max_bytes and len(wanted) > 1:
                dropped, _ = wanted.popitem()
                sought.discard(dropped)
                pasts.pop(dropped, None)
                held_bytes -= sizes.pop(dropped, 0)
        if not sought:
            break
    return {record: Past() if key in sought else pasts.get(key, Past()) for key, record in wanted.items()}


def _advance(past: Past, record: Record, placeholders: Placeholders) -> Past:
    """A delete ends the run. So does a record that cannot be read, since it may have changed any column."""
    try:
        change = placeholders.read(record)
    except InputError:
        change = None
    if change is None:
        return Past()
    meaning = change.meaning
    if change.whole or meaning.moved_in:
        return Past(meaning.table, True, change.known, [] if change.known else [record])
    if meaning.table != past.table:
        past = Past(meaning.table)
    past.columns = {name: past.columns[name] for name in change.unavailable if name in past.columns} | change.known
    if meaning.patch and 0 < len(past.document) <= _MAX_PATCHES:
        past.document.append(record)
    else:
        past.document = []
    return past
