"""Backing up a data folder, and loading one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...schemas.topics import INPUTS, Side, Topic
from ...streams.bus import Bus
from ...streams.embedded import layout
from ...streams.embedded.bus import EmbeddedBus
from ...streams.embedded.layout import Chunk, Span, TaskStore, TopicPartition
from ...streams.embedded.log import Log, holds_log
from ...tables.keys import range_end
from ...tables.rocks import RocksStore
from ...tables.store import Store, Write
from ..errors import SetupError
from .deployment import NewMessage, Windows, scan
from .groups import Gate, Group


class EmbeddedSource:
    """It has the folder's lock, which keeps workers out."""

    cluster_id: str | None = None

    def __init__(self, data: Path) -> None:
        if not holds_log(data):
            raise SetupError(f"{data} holds no embedded log: name the right folder with --data, or give --brokers")
        self._log = Log(data)
        self.bus: Bus = EmbeddedBus(self._log)
        self.partitions = self._log.partitions

    def copy_state(self, side: Side, partition: int, folder: Path) -> Store:
        copy = RocksStore(folder)
        for page in scan(TaskStore(self._log.store, side, partition), b"\1"):
            copy.write(page)
        return copy

    def groups(self) -> tuple[list[Group], list[Gate]]:
        offsets: defaultdict[tuple[str, Topic], dict[int, int]] = defaultdict(dict)
        for topic, partition in self._log.spans:
            start = layout.group_key((topic, partition), "")
            for page in () if topic in INPUTS else scan(self._log.store, start, range_end(start)):
                for key, offset in page:
                    offsets[key[len(start) :].decode(), topic][partition] = int.from_bytes(offset)
        return [Group(name, topic, found) for (name, topic), found in offsets.items()], []

    def appended(self, topic: Topic) -> Windows:
        return self.bus.watermark_offsets(topic)

    def check_unchanged(self) -> None:
        pass

    def close(self) -> None:
        self._log.close()


class EmbeddedDestination:
    def __init__(self, data: Path, partitions: int | None) -> None:
        if holds_log(data):
            raise SetupError(
                f"{data} is not empty, and a backup is loaded only into a new deployment: name another folder "
                "with --data. If this one is from a load that did not finish, delete it and load again"
            )
        self._log = Log(data, partitions=partitions)
        self.partitions = self._log.partitions

    def write_rows(self, side: Side, rows: Iterable[tuple[int, bytes, bytes]]) -> None:
        by_partition: defaultdict[int, list[Write]] = defaultdict(list)
        for partition, key, value in rows:
            by_partition[partition].append((key, value))
        store = self._log.store
        store.write(row for at, own in by_partition.items() for row in TaskStore(store, side, at).prefixed(own))

    def append(self, topic: Topic, messages: Sequence[NewMessage]) -> None:
        """The log dates whatever it appends, so a message that keeps its time is written as a chunk of its own."""
        log = self._log
        appends: defaultdict[TopicPartition, list[tuple[bytes | None, bytes]]] = defaultdict(list)
        rows: dict[bytes, bytes] = {}
        for partition, time_ms, key, value in messages:
            if time_ms is None:
                appends[topic, partition].append((key, value))
                continue
            offset = log.spans[tp := (topic, partition)].end
            log.spans[tp] = Span(0, offset + 1, time_ms)
            rows[layout.chunk_key(tp, offset)] = layout.pack(Chunk(offset, time_ms, [(key, value)]))
            rows[layout.span_key(tp)] = layout.pack(log.spans[tp])
        log.commit(appends, list(rows.items()))

    def commit_groups(self, groups: Iterable[Group], gates: Iterable[Gate]) -> None:
        self._log.store.write(
            (layout.group_key((group.topic, partition), group.name), offset.to_bytes(8))
            for group in groups
            for partition, offset in group.offsets.items()
        )

    def flush(self) -> None:
        """Each write has been synced."""

    def check_alone(self) -> None:
        """It has the folder's lock."""

    def close(self) -> None:
        self._log.close()
