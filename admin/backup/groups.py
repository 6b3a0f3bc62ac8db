"""Consumer groups' positions, and where they fall once the outcomes have been spread over other partitions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Final

import msgspec

from ...schemas.topics import Topic, partition_for

LOST_OFFSET: Final = 10**15
"""Past the end of any partition, so that a position which retention had passed is still seen to be lost."""

_JOBS_OF_ONE_RULE = ("source", "target", "sync", "gate-out")


class Group(msgspec.Struct):
    """A consumer group's offsets on one topic of outcomes."""

    name: str
    topic: Topic
    offsets: dict[int, int]
    prefixed: bool = True
    """On Kafka its name follows the deployment's prefix. If not, it is a consumer's own."""
    lost: bool = False
    """Retention had removed messages that it had not read."""

    @property
    def rule(self) -> str | None:
        """The only rule whose messages it takes, if it is a connector of one."""
        job, _, rule = self.name.partition(".")
        return rule if self.prefixed and rule and job in _JOBS_OF_ONE_RULE else None

    def has_read(self, partition: int, offset: int) -> bool:
        return offset < self.offsets.get(partition, 0)


class Gate(msgspec.Struct):
    """How far a Debezium gate has read a topic that is not Holdback's."""

    group: str
    topic: str
    offsets: dict[int, int]


def of_all_keys(groups: Iterable[Group], topic: Topic) -> list[Group]:
    return [group for group in groups if group.topic is topic and group.rule is None]


class NewPositions:
    """On each new partition, a group resumes at the first message that it had not read."""

    def __init__(self, groups: list[Group], partitions: int) -> None:
        self._groups, self._partitions = groups, partitions
        self._ends: defaultdict[tuple[Topic, int], int] = defaultdict(int)
        self._first_unread: dict[tuple[int, int], int] = {}
        """By the group's index and the new partition."""
        self._readers: defaultdict[tuple[Topic, bytes | None], list[int]] = defaultdict(list)
        """The indexes of the groups that take one key, or under None all keys."""
        for index, group in enumerate(groups):
            self._readers[group.topic, None if group.rule is None else group.rule.encode()].append(index)

    def place(self, topic: Topic, partition: int, offset: int, key: bytes | None) -> int:
        """Note the next message, by where it was. Returns its new partition."""
        home = partition_for((key or b"").decode(errors="replace"), self._partitions)
        for index in (*self._readers.get((topic, None), ()), *self._readers.get((topic, key or b""), ())):
            if not self._groups[index].has_read(partition, offset):
                self._first_unread.setdefault((index, home), self._ends[topic, home])
        self._ends[topic, home] += 1
        return home

    def groups(self) -> Iterator[Group]:
        for index, group in enumerate(self._groups):
            yield msgspec.structs.replace(group, offsets=self._offsets(index, group))

    def _offsets(self, index: int, group: Group) -> dict[int, int]:
        homes = range(self._partitions) if group.rule is None else [partition_for(group.rule, self._partitions)]
        if group.lost and group.rule is not None:
            return dict.fromkeys(homes, LOST_OFFSET)
        return {home: self._first_unread.get((index, home), self._ends[group.topic, home]) for home in homes}
