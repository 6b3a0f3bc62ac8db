"""Sets of small integers, stored in chunks so that adding a member rewrites one chunk."""

from collections.abc import Iterable, Iterator

from .table import Table, Transaction

_CHUNK_BYTES = 4096
_CHUNK_BITS = 8 * _CHUNK_BYTES


def _empty_chunk(*_: object) -> bytearray:
    return bytearray(_CHUNK_BYTES)


class Bitmaps:
    """Each set is named by its owner and a number."""

    def __init__(self, txn: Transaction, prefix: bytes) -> None:
        self.chunks: Table[tuple[str, int, int], bytearray] = Table(txn, prefix, (str, int, int), bytearray)

    def add(self, owner: str, number: int, member: int) -> bool:
        """True if the member is new."""
        return self.add_all(owner, number, (member,)) == 1

    def add_all(self, owner: str, number: int, members: Iterable[int]) -> int:
        """How many are new."""
        added, first, chunk = 0, -_CHUNK_BITS, bytearray()
        for member in members:
            if not 0 <= (bit := member - first) < _CHUNK_BITS:
                index, bit = divmod(member, _CHUNK_BITS)
                first, chunk = member - bit, self.chunks.edit((owner, number, index), _empty_chunk)
            if not chunk[bit >> 3] & (mask := 1 << (bit & 7)):
                chunk[bit >> 3] |= mask
                added += 1
        return added

    def has(self, owner: str, number: int, member: int) -> bool:
        index, bit = divmod(member, _CHUNK_BITS)
        chunk = self.chunks.get((owner, number, index))
        return chunk is not None and bool(chunk[bit >> 3] >> (bit & 7) & 1)

    def drop(self, owner: str, number: int, *, into: int | None = None) -> Iterator[None]:
        """Delete a set one chunk per yield, first adding its members to the set `into`."""
        for key, chunk in self.chunks.scan(owner, number):
            if into is not None:
                other = self.chunks.get((owner, into, key[2])) or bytearray(_CHUNK_BYTES)
                union = int.from_bytes(chunk) | int.from_bytes(other)
                self.chunks.put((owner, into, key[2]), bytearray(union.to_bytes(_CHUNK_BYTES)))
            self.chunks.delete(key)
            yield
