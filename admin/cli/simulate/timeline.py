"""When each record was missing from the source, and each value blank. Every row of the table is judged by this."""

from bisect import bisect_right
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Final, Generic, NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)

DAY_MS: Final = 86_400_000
WEEK_MS: Final = 7 * DAY_MS


@dataclass(slots=True, eq=False)
class Gap:
    from_ms: int
    known: int = 0
    """How many records the source had just before."""
    until_ms: int | None = None

    def ends_within_a_week(self, at_ms: int) -> bool:
        """If so, a deletion at that time counts as a mistake."""
        return self.until_ms is not None and self.until_ms - at_ms <= WEEK_MS


class Gaps(Generic[K]):
    def __init__(self) -> None:
        self.by_key: dict[K, list[Gap]] = {}

    def __iter__(self) -> Iterator[Gap]:
        return (gap for gaps in self.by_key.values() for gap in gaps)

    def is_open(self, key: K) -> bool:
        return key in self.by_key and self.by_key[key][-1].until_ms is None

    def open(self, key: K, gap: Gap) -> None:
        self.by_key.setdefault(key, []).append(gap)

    def close(self, key: K, at_ms: int) -> bool:
        """False if the key had no open gap."""
        if was_open := self.is_open(key):
            self.by_key[key][-1].until_ms = at_ms
        return was_open

    def begun(self, key: K, at_ms: int) -> Gap | None:
        """The last to have begun by then."""
        gaps = self.by_key.get(key, [])
        index = bisect_right(gaps, at_ms, key=attrgetter("from_ms"))
        return gaps[index - 1] if index else None

    def latest(self, key: K, at_ms: int) -> Gap:
        """`begun`, or else a gap that begins then and never ends."""
        return self.begun(key, at_ms) or Gap(at_ms)


class Turn(NamedTuple):
    """Records that the source lost or regained at one time."""

    at_ms: int
    lost: list[str]
    regained: list[str]
    known: int
    """How many it has afterwards."""
    ends_listing: bool = False


@dataclass
class Timeline:
    absences: Gaps[str] = field(default_factory=Gaps)
    blanks: Gaps[tuple[str, str]] = field(default_factory=Gaps)
    """By id and field."""
    blanked_fields: dict[str, set[str]] = field(default_factory=dict)
    """By id: the fields that are ever among `blanks`."""
    turns: list[Turn] = field(default_factory=list)
    last_ms: int = 0
