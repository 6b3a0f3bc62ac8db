"""Writing a backup."""

import os
import tempfile
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from shutil import rmtree

import msgspec

from ...agents.context import Published
from ...schemas.jsontext import dumps, loads
from ...schemas.topics import INPUTS, Side, Topic
from ...streams.messages import Message
from ...tables.header import read_header
from ..config import Config
from ..errors import SetupError
from .backlog import UnfinishedWork
from .deployment import ShowProgress, StoppedDeployment, read_windows
from .file import Block, End, Outcome, Outcomes, Preamble, Rows, in_blocks, is_backup, write_file
from .groups import Group, of_all_keys
from .homes import ONE_ROW_EACH, Homes, Keep
from .rows import SideRows
from .spool import Spool

_OUTPUTS = [topic for topic in Topic if topic not in INPUTS]


@dataclass
class Saved:
    owners: dict[Side, int] = field(default_factory=lambda: dict.fromkeys(Side, 0))
    """How many rules, and how many tenants."""
    backlog: int = 0
    """Messages of input that no worker had processed."""
    arrived: int = 0
    """Offsets of input that were appended meanwhile or lie behind an open transaction, and so are not in the backup."""
    lost_groups: list[str] = field(default_factory=list)


def back_up(
    source: StoppedDeployment, path: Path, config: Config, keep: Keep | None, now_ms: int, progress: ShowProgress
) -> Saved:
    """All work is done in a private folder beside `path`, so that the file appears whole or not at all."""
    if path.exists() and not (path.is_file() and is_backup(path)):
        raise SetupError(f"{path} exists and is not a backup, so it is left as it is: name another file")
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
        with closing(_Backup(source, Path(folder), config, keep, now_ms, progress)) as backup:
            with closing(backup.blocks()) as blocks:
                write_file(whole := Path(folder, "backup"), blocks)
            source.check_unchanged()
            backup.count_arrivals()
        whole.replace(path)
    handle = os.open(path.parent, os.O_RDONLY)
    os.fsync(handle)
    os.close(handle)
    return backup.saved


class _Backup:
    def __init__(
        self,
        source: StoppedDeployment,
        folder: Path,
        config: Config,
        keep: Keep | None,
        now_ms: int,
        progress: ShowProgress,
    ) -> None:
        self.saved = Saved()
        self._source, self._folder, self._config, self._keep = source, folder, config, keep
        self._now_ms, self._progress = now_ms, progress
        self._windows = {topic: source.bus.watermark_offsets(topic) for topic in Topic}
        self._groups, self._gates = source.groups()
        for group in self._groups:
            self._check_position(group)
        self._readers = {topic: of_all_keys(self._groups, topic) for topic in Topic}
        self._spool = Spool(folder / "messages", self._rank)
        self._made: Counter[tuple[Topic, int]] = Counter()
        self._homes: dict[Side, Homes] = {}

    def blocks(self) -> Generator[Block, None, None]:
        yield Preamble(self._now_ms, self._source.cluster_id, self._groups, self._gates)
        for topic in _OUTPUTS:
            self._spool.add(read_windows(self._source.bus, topic, self._windows[topic], self._progress))
        headers: dict[Side, bytes] = {}
        for side in Side:
            yield from self._state(side, headers)
        for topic in _OUTPUTS:
            for block in in_blocks(self._outcomes(topic), lambda outcome: len(outcome[-1])):
                yield Outcomes(topic, block)
        self.saved.backlog = sum(self._spool.counts[topic] for topic in INPUTS)
        yield End(headers, self.saved.owners)

    def count_arrivals(self) -> None:
        for topic in INPUTS:
            now, then = self._source.appended(topic), self._windows[topic]
            self.saved.arrived += sum(now[partition][1] - end for partition, (_, end) in then.items())

    def close(self) -> None:
        self._spool.close()

    def _state(self, side: Side, headers: dict[Side, bytes]) -> Iterator[Rows]:
        source, progress, folder = self._source, self._progress, self._folder / side
        with ExitStack() as opened:
            stores = []
            for partition in range(source.partitions):
                progress(f"Reading the state of {side}", partition / source.partitions)
                stores.append(
                    opened.enter_context(closing(source.copy_state(side, partition, folder / str(partition))))
                )
            for topic in side.inputs:
                positions = {at: read_header(store).positions.get(topic) for at, store in enumerate(stores)}
                unread = {at: (positions.get(at) or first, end) for at, (first, end) in self._windows[topic].items()}
                self._spool.add(read_windows(source.bus, topic, unread, progress))
            self._homes[side] = homes = Homes(side, stores, self._keep)
            backlog = UnfinishedWork(side, stores, homes, self._config, self._publish)
            for topic in reversed(side.inputs):
                backlog.apply(self._spooled(topic, f"Processing what waits on {topic}"))
            clock_ms = backlog.finish(self._now_ms)
            rows = SideRows(side, stores)
            for partition in range(source.partitions):
                progress(f"Writing the state of {side}", partition / source.partitions)
                kept = (row for row in rows.of_partition(partition) if not homes.is_left_out(row[0], partition))
                for block in in_blocks(kept, lambda row: len(row[2])):
                    self.saved.owners[side] += sum(key.startswith(ONE_ROW_EACH[side]) for _, key, _ in block)
                    yield Rows(side, block)
            headers[side] = msgspec.json.encode(rows.header(clock_ms))
        rmtree(folder)

    def _publish(self, partition: int, outputs: list[Published]) -> None:
        """As if they followed the partition's last message, so that no group has read them."""
        messages = []
        for topic, key, value in outputs:
            offset = self._windows[topic].get(partition, (0, 0))[1] + self._made[topic, partition]
            self._made[topic, partition] += 1
            messages.append(Message(topic, partition, offset, self._now_ms, key, value))
        self._spool.add(messages)

    def _outcomes(self, topic: Topic) -> Iterator[Outcome]:
        homes = self._homes[Side.NOTICES if topic is Topic.NOTICE_OUTCOMES else Side.RECORDS]
        for _, partition, offset, time_ms, key, value in self._spooled(topic, f"Writing {topic}"):
            if topic is Topic.REJECTED:
                yield partition, offset, time_ms, key, _without_place(value)
            elif not homes.is_left_out((key or b"").decode(errors="replace"), partition):
                yield partition, offset, time_ms, key, value

    def _spooled(self, topic: Topic, doing: str) -> Iterator[Message]:
        for done, message in enumerate(self._spool.read(topic)):
            if not done % 2000:
                self._progress(doing, done / self._spool.counts[topic])
            yield message

    def _rank(self, message: Message) -> int:
        """What more groups have read comes first, so that on a merged partition one offset parts read from unread."""
        return sum(not group.has_read(message.partition, message.offset) for group in self._readers[message.topic])

    def _check_position(self, group: Group) -> None:
        windows = self._windows[group.topic]
        for partition, offset in group.offsets.items():
            first, end = windows[partition]
            if not first <= offset <= end:
                group.lost, group.offsets[partition] = True, first
        if group.lost:
            self.saved.lost_groups.append(group.name)


def _without_place(rejection: bytes) -> bytes:
    """Input is not carried, and the panel would show whichever event came to have the same offset."""
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        if (fields := loads(rejection))["topic"] in INPUTS:
            return dumps(fields | {"partition": None, "offset": None})
    return rejection
