"""Typed tables over one transaction: a row is decoded once however often it is read, and encoded once per commit."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import filterfalse
from operator import itemgetter
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from . import keys
from .keys import Key, KeyTypes
from .store import Store, Write

K = TypeVar("K", bound=Key)
V = TypeVar("V")

_CACHE_BYTES = 6 * 1024 * 1024
_ROW_OVERHEAD_BYTES = 64
_UNREAD: Any = object()
_encode_json = msgspec.json.Encoder().encode


class Stored(msgspec.Struct, array_like=True, gc=False):
    """A stored value: a JSON array of its fields. Within a format, a field may only be added last, with a default."""

    rarely_set_from: ClassVar[str | None] = None
    """This field and those after it are left out if all have their defaults, as in a row from before they existed."""


class Transaction:
    """The changes made to a store since the last commit. Reads see them; the store does not."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.touched = 0
        """Rows scanned or changed since the last commit: a measure of the work done."""
        self.read_bytes = 0
        self._cached_bytes = 0
        self._tables: dict[bytes, Table[Any, Any]] = {}

    def register(self, prefix: bytes, table: "Table[Any, Any]") -> None:
        if len(prefix) != 1 or prefix in self._tables:
            raise ValueError(f"a table needs a one-byte prefix of its own, not {prefix!r}")
        self._tables[prefix] = table

    def drain(self) -> list[Write]:
        """Take the changes. They must be in the store before this transaction is used again."""
        writes: list[Write] = []
        for table in self._tables.values():
            writes += table.drain()
        written_bytes = sum(map(len, filter(None, map(itemgetter(1), writes))))
        self._cached_bytes += self.read_bytes + written_bytes + self.touched * _ROW_OVERHEAD_BYTES
        self.touched = self.read_bytes = 0
        if self._cached_bytes > _CACHE_BYTES:
            self._cached_bytes = 0
            for table in self._tables.values():
                table.evict()
        return writes


@cache
def _codec(kind: Any) -> tuple[Callable[[Any], bytes], Callable[[bytes], Any]]:
    if kind is bytearray:
        return bytes, bytearray
    first_rare = getattr(kind, "rarely_set_from", None)
    return _short_encoder(kind, first_rare) if first_rare else _encode_json, msgspec.json.Decoder(kind).decode


def _short_encoder(kind: type[Stored], first_rare: str) -> Callable[[Any], bytes]:
    rare = msgspec.structs.fields(kind)[kind.__struct_fields__.index(first_rare) :]
    ending = b"," + _encode_json([field.default for field in rare])[1:]
    cut = -len(ending)
    return lambda row: value[:cut] + b"]" if (value := _encode_json(row)).endswith(ending) else value


class Table(Generic[K, V]):
    """Rows of one type. A row that is changed in place must be `put` again, and is not to be held across a commit."""

    def __init__(self, txn: Transaction, prefix: bytes, key_types: KeyTypes, kind: Any, *, resident: int = 0) -> None:
        """The rows stay decoded in memory for as long as there are no more than `resident` of them."""
        txn.register(prefix, self)
        self._resident = resident
        self._txn = txn
        self.prefix = prefix
        self._key_types = key_types
        self._encode_key, self._decode_key = keys.encoder(prefix, key_types), keys.decoder(key_types)
        self._encode, self._decode = _codec(kind)
        self._rows: dict[K, V | None] = {}
        self._dirty: dict[K, V | None] = {}
        self._inserted: set[K] = set()
        """The dirty keys that the store cannot have."""
        # The dirty keys in order. Built by the first scan, so that a table that is never scanned does not sort.
        self._ordered: list[tuple[bytes, K]] | None = None

    def get(self, key: K) -> V | None:
        row = self._rows.get(key, _UNREAD)
        return self._load(key, self._txn.store.get(self._encode_key(key))) if row is _UNREAD else row

    def __getitem__(self, key: K) -> V:
        row = self.get(key)
        if row is None:
            raise KeyError(key)
        return row

    def prefetch(self, wanted: Iterable[K]) -> dict[K, V | None]:
        """Read in one call to the store what `get` is about to be asked for. Gives the rows that were not in memory."""
        if not (missing := list(filterfalse(self._rows.__contains__, wanted))):
            return {}
        values, decode = self._txn.store.get_many(list(map(self._encode_key, missing))), self._decode
        read = dict(zip(missing, [None if value is None else decode(value) for value in values], strict=True))
        self._rows.update(read)
        self._txn.read_bytes += sum(map(len, filter(None, values))) + _ROW_OVERHEAD_BYTES * len(values)
        return read

    def put(self, key: K, row: V | None) -> None:
        if (before := self._dirty.get(key, _UNREAD)) is row:
            return
        self._rows[key] = self._dirty[key] = row
        if before is _UNREAD:
            self._txn.touched += 1
            if self._ordered is not None:
                insort(self._ordered, (self._encode_key(key), key))

    def insert(self, key: K, row: V) -> None:
        """`put` a key that has never been used. If it is deleted before the commit, nothing is written."""
        self.put(key, row)
        self._inserted.add(key)

    def edit(self, key: K, create: Callable[..., V]) -> V:
        """The row to change in place, made from its key's parts if there is none."""
        if (row := self._dirty.get(key)) is not None:
            return row
        row = self.get(key) or create(*key)
        self.put(key, row)
        return row

    def delete(self, key: K) -> None:
        self.put(key, None)

    def scan(self, *leading: str | int, after: Key | None = None) -> Iterator[tuple[K, V]]:
        """The rows whose keys begin with `leading`, in order, beyond the whole key `after`.

        Rows may be changed or deleted meanwhile; one that is added meanwhile may be missed. Deleted keys are slow to
        pass over until RocksDB compacts them, so a table that is used as a queue should be scanned from a cursor.
        """
        start, end = self._range(leading, after)
        limit = 2
        while start < end:
            stored = self._txn.store.scan(start, end, limit)
            page_end = stored[-1][0] + b"\0" if stored else end
            changed = self._changed_from(start, page_end, limit)
            if len(changed) == limit:
                page_end = changed[-1][0] + b"\0"
            if changed:
                unchanged = {encoded: value for encoded, value in stored if encoded < page_end}
                stored = sorted((unchanged | {encoded: b"" for encoded, _ in changed}).items())
            for encoded, value in stored:
                key: Any = self._decode_key(encoded)
                row = self._rows[key] if key in self._rows else self._load(key, value)
                if row is not None:
                    self._txn.touched += 1
                    yield key, row
            start, limit = page_end, min(limit * 8, 512)

    def stored_pages(
        self, *leading: str | int, after: Key | None, limit: int
    ) -> Iterator[tuple[list[str], Iterator[V]]]:
        """A faster `scan` of up to `limit` rows, for a transaction that changes nothing. No row is kept in memory.

        The keys must have one text after `leading`. A page is those texts, and the rows.
        """
        start, end = self._range(leading, after)
        cut = len(self._range(leading, None)[0])
        while limit and (stored := self._txn.store.scan(start, end, limit)):
            values = [value for _, value in stored]
            self._txn.read_bytes += sum(map(len, values)) + _ROW_OVERHEAD_BYTES * len(values)
            yield [key[cut:].decode() for key, _ in stored], map(self._decode, values)
            start, limit = stored[-1][0] + b"\0", limit - len(stored)

    def drain(self) -> list[Write]:
        inserted, encode_key, encode = self._inserted, self._encode_key, self._encode
        writes = [
            (encode_key(key), None if row is None else encode(row))
            for key, row in self._dirty.items()
            if row is not None or key not in inserted
        ]
        self._dirty, self._inserted, self._ordered = {}, set(), None
        return writes

    def evict(self) -> None:
        if len(self._rows) > self._resident:
            self._rows = {}

    def _range(self, leading: Key, after: Key | None) -> tuple[bytes, bytes]:
        start = keys.encode(self.prefix, self._key_types, leading)
        return start if after is None else max(start, self._encode_key(after) + b"\0"), keys.range_end(start)

    def _load(self, key: K, value: bytes | None) -> V | None:
        self._txn.read_bytes += len(value or b"") + _ROW_OVERHEAD_BYTES
        row: V | None = None if value is None else self._decode(value)
        self._rows[key] = row
        return row

    def _changed_from(self, start: bytes, end: bytes, limit: int) -> list[tuple[bytes, K]]:
        if self._ordered is None:
            self._ordered = sorted((self._encode_key(key), key) for key in self._dirty)
        first = bisect_left(self._ordered, (start,))
        return self._ordered[first : min(first + limit, bisect_left(self._ordered, (end,)))]
