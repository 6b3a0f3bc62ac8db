"""Which partition has each rule's or tenant's state. Once partitions were added, its hash no longer says."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Final, Literal

from ...schemas.topics import Side, partition_for
from ...tables.header import HEADER_KEY, read_header
from ...tables.keys import range_end
from ...tables.store import Store
from ..errors import SetupError
from .deployment import scan

Keep = Literal["older", "newer"]

ONE_ROW_EACH: Final = {Side.RECORDS: b"R", Side.NOTICES: b"T"}
"""The prefix of the table that has one row for each rule or tenant."""
_NAMED = 10


class Homes:
    """A release that did not notice added partitions began afresh on the new one, so an owner can have two states."""

    def __init__(self, side: Side, stores: Sequence[Store], keep: Keep | None) -> None:
        prefix, self._count = ONE_ROW_EACH[side], _written_with(stores)
        strays: defaultdict[str, list[int]] = defaultdict(list)
        for partition, store in enumerate(stores):
            for page in scan(store, prefix, range_end(prefix)):
                for owner in (key[1:].decode() for key, _ in page):
                    if partition_for(owner, self._count) != partition:
                        strays[owner].append(partition)
        self._homes: dict[str, int] = {}
        self._split: set[str] = set()
        for owner, partitions in strays.items():
            if stores[hashed := partition_for(owner, self._count)].get(prefix + owner.encode()) is not None:
                partitions.append(hashed)
            self._homes[owner] = partitions[-1 if keep == "newer" else 0]
            if len(partitions) > 1:
                self._split.add(owner)
        if self._split and keep is None:
            kind, names = "rules" if side is Side.RECORDS else "tenants", sorted(self._split)
            raise SetupError(
                f"a worker ran after partitions were added, and began again with {len(names)} of the {kind}: "
                f"{', '.join(names[:_NAMED])}{', …' * (len(names) > _NAMED)}. Each has two states, which cannot be "
                "joined. Give --keep older for those from before partitions were added, or --keep newer for those since"
            )

    def of(self, owner: str) -> int:
        return self._homes[owner] if owner in self._homes else partition_for(owner, self._count)

    def is_left_out(self, owner: str, partition: int) -> bool:
        return owner in self._split and self._homes[owner] != partition


def _written_with(stores: Sequence[Store]) -> int:
    """Format 1 does not record the number of partitions, but every task that has started has a header."""
    started = [partition for partition, store in enumerate(stores) if store.get(HEADER_KEY) is not None]
    return max(read_header(store).partitions for store in stores) or max(started, default=len(stores) - 1) + 1
