"""One task's inputs, outputs and store, on Kafka."""

import time
from collections.abc import Mapping
from typing import Final

from confluent_kafka import TopicPartition

from ...agents.context import Budget
from ...schemas.catalog import Tick
from ...schemas.codec import encode
from ...schemas.topics import Topic
from ..messages import Batch, Message
from ..task import Task
from .cluster import Cluster, DeliveryReports
from .command_reader import CommandReader
from .commit import Committer
from .plain_producer import PlainProducer
from .progress import GROUP, OFFSET_METADATA
from .reader import KafkaReader
from .spacing import CommitSpacing

BUDGET: Final = Budget(rows=32_000, size_bytes=16 * 1024 * 1024)
"""Only a backlog fills it. A commit writes each rule that it touched, so with many rules, larger ones write less."""

_POLL_EVENTS = 16_000
"""So that one poll of plain events fits in one commit."""
_COMMANDS_WAIT_S = 0.2
_REPORT_EVERY_S = 1
_REPORT_AGAIN_S = 3600
"""Kafka forgets the offsets of a group that does not commit."""


class KafkaTaskLog:
    def __init__(
        self, cluster: Cluster, committer: Committer, producer: PlainProducer, task: Task, commands_end: int
    ) -> None:
        """`poll` returns the commands before `commands_end` before any event, since one may be a `stop`."""
        topic, partition, positions = task.side.inputs[0], task.partition, task.positions
        self._committer, self._producer, self._prefix = committer, producer, cluster.prefix
        self._topic, self._name, self._partition = topic, topic.named(cluster.prefix), partition
        self._commands_end, self._task = commands_end, task
        self._committed = dict(positions)
        self._reported: dict[Topic, int] = {}
        self._reported_at = float("-inf")
        self._spacing = CommitSpacing(task.urgent_text)
        self._tick: tuple[bytes, DeliveryReports] | None = None
        self.lag = 0
        self.moved_at = time.monotonic()
        """When it last committed, or had no lag."""
        self._events = KafkaReader(cluster, topic, GROUP)
        self._events.assign({partition: positions[topic]})
        self._commands = None
        if Topic.COMMANDS in positions:
            reader = KafkaReader(cluster, Topic.COMMANDS, GROUP)
            reader.assign({partition: positions[Topic.COMMANDS]})
            self._commands = CommandReader(reader, partition, self._wake)

    def poll(self, timeout_s: float, *, events: bool) -> list[Message]:
        self._update_lag()
        commands = self._commands
        if commands is not None and commands.position < max(self._commands_end, commands.end):
            return commands.poll(_COMMANDS_WAIT_S)
        if events and timeout_s > 0 and self.lag < _POLL_EVENTS:
            messages = self._spacing.gather(self._events.fetch, timeout_s, _POLL_EVENTS)
        else:
            messages = self._events.fetch(max(0, timeout_s), _POLL_EVENTS) if events else []
        return messages if commands is None else commands.poll() + messages

    def positions(self) -> Mapping[Topic, int]:
        positions = {self._topic: self._events.positions()[self._partition]}
        if self._commands is not None:
            positions[Topic.COMMANDS] = self._commands.position
        return positions

    def commit(self, batch: Batch) -> None:
        self._spacing.begin_commit()
        self._committer.commit(batch)
        self._committed, self.moved_at = batch.positions, time.monotonic()

    def append_tick(self, value: bytes) -> None:
        """The same tick is not repeated while the last one is still behind a backlog."""
        if (last := self._tick) is not None:
            offset = self._producer.offset(last[1], f"append a tick to {self._name}")
            if last[0] == value and (offset is None or offset >= self._committed[self._topic]):
                return
        self._tick = value, self._producer.send(self._name, self._partition, None, value)

    def close(self, *, report: bool) -> None:
        if self._commands is not None:
            self._commands.stop()
        try:
            if report and self._committed != self._reported:
                self._report()
        finally:
            self._events.close()
            if self._commands is not None:
                self._commands.join()
                self._commands = None

    def _wake(self, commands_end: int) -> None:
        """Append a tick: it orders the commands among the events, and wakes `poll`."""
        self.append_tick(encode(Tick(commands=commands_end)))

    def _update_lag(self) -> None:
        at = TopicPartition(self._name, self._partition)
        _, end = self._events.consumer.get_watermark_offsets(at, cached=True)
        lag = max(0, end - self._committed[self._topic])
        self.lag = lag + (max(0, self._commands.end - self._committed[Topic.COMMANDS]) if self._commands else 0)
        self.lag += self._task.postponed
        now = time.monotonic()
        if not self.lag:
            self.moved_at = now
        if now - self._reported_at >= (_REPORT_AGAIN_S if self._committed == self._reported else _REPORT_EVERY_S):
            self._report()

    def _report(self) -> None:
        """Commit offsets for lag monitors, after the transaction: inside it, this would cost two round trips."""
        self._reported, self._reported_at = self._committed, time.monotonic()
        offsets = [
            TopicPartition(topic.named(self._prefix), self._partition, offset, OFFSET_METADATA)
            for topic, offset in self._committed.items()
        ]
        self._events.consumer.commit(offsets=offsets, asynchronous=True)
