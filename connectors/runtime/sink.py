"""A sink is a connector that is handed batches from a topic. Its task finds, follows and saves its position."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ...schemas.topics import Topic
from ...streams.bus import Bus, GroupPartition, PositionLost, Reader
from ...streams.messages import Message
from .connector import Connector, PoolName, Quota
from .context import Context
from .errors import Outage
from .feed import Subscription

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Batch:
    messages: list[Message]
    end: int
    """The offset after them, past any that hold nothing for this sink."""
    caught_up: bool
    """It reaches the offset at which the partition ended when the sink was opened."""
    acknowledge: Callable[[int], None]
    """Saves that all before this offset is done. What is not acknowledged comes again."""


class Sink(ABC):
    pool: PoolName
    quota: Quota | None = None
    topic: Topic
    rule: str | None = None
    """Whose messages it takes. With None, all on `partition`."""
    partition = 0
    group: str | None = None
    """Where its position is committed. With no group and no position of its own, it starts at the oldest message."""
    commits_at_once = True
    """If not, `Batch.acknowledge` does not wait for the group's commit, and a crash can repeat the last second."""
    batch_size = 5000

    @abstractmethod
    def open(self, context: Context) -> int | None:
        """Returns the offset to start from, if the sink stores that itself. Its group then only shows its lag."""

    @abstractmethod
    def apply(self, batch: Batch) -> float | None:
        """Returns the seconds after which to be called again even if no message comes. So a batch can be empty."""

    def on_position_lost(self, offset: int, first: int) -> None:
        """The partition no longer has the sink's `offset`. Raise to stop there, or return to go on from `first`."""
        _report_loss(self.topic, self.partition)

    def on_failure(self, error: Exception) -> None:  # noqa: B027
        pass

    def close(self) -> None:  # noqa: B027
        pass


class SinkTask(Connector):
    def __init__(self, sink: Sink) -> None:
        self.sink, self.pool, self.quota = sink, sink.pool, sink.quota
        self.subscription: Subscription | None = None

    def open(self, context: Context) -> None:
        sink = self.sink
        partition = sink.partition if sink.rule is None else context.partition_of(sink.rule)
        group = None if sink.group is None else GroupPartition(sink.group, sink.topic, partition)
        start = sink.open(context)
        self._commit = None if group is None else partial(context.offsets.commit, group, wait=sink.commits_at_once)
        if start is None and group is not None and (start := context.offsets.load(group)) is not None:
            # Tracked already, or a sink that stops at a lost position would have it expire and then skip the loss.
            context.offsets.track(group, partial(int, start), context.stopping)
        first, end = context.bus.watermark_offsets(sink.topic)[partition]
        if start is not None and not first <= start <= end:
            sink.on_position_lost(start, first)
            start = None
        feed = context.feeds[sink.topic]
        self.subscription = subscription = feed.subscribe(
            partition, sink.rule, first if start is None else start, end, context.wake
        )
        if group is not None:
            context.offsets.track(group, lambda: subscription.position, context.stopping)

    def poll(self) -> float | None:
        subscription = self.subscription
        assert subscription is not None
        try:
            messages, end = subscription.peek(self.sink.batch_size)
        except PositionLost as error:
            raise Outage(str(error)) from None  # The next `open` finds the loss, and asks the sink.
        acknowledge = partial(self._acknowledge, subscription)
        before = subscription.position
        wait_s = self.sink.apply(Batch(messages, end, end >= subscription.end, acknowledge))
        # A sink that took nothing, and asked for a wait, is paused.
        return 0 if subscription.buffer and (wait_s is None or subscription.position > before) else wait_s

    def on_failure(self, error: Exception) -> None:
        self.sink.on_failure(error)

    def close(self) -> None:
        if self.subscription is not None:
            self.subscription.close()
            self.subscription = None
        self.sink.close()

    def _acknowledge(self, subscription: Subscription, before_offset: int) -> None:
        if subscription.buffer and subscription.position < before_offset:
            subscription.acknowledge(before_offset)
            self.progress = max(self.progress, before_offset)
            if self._commit is not None:
                self._commit(lambda: subscription.position)


def poll_group(bus: Bus, topic: Topic, reader: Reader, timeout_s: float, limit: int) -> list[Message]:
    """For a group whose members share the partitions. It goes on past a lost position, as a sink does by default."""
    try:
        return reader.poll(timeout_s, limit)
    except PositionLost:
        firsts = {partition: first for partition, (first, _) in bus.watermark_offsets(topic).items()}
        for partition, offset in reader.positions().items():
            if offset < firsts[partition]:
                _report_loss(topic, partition)
                reader.commit({partition: firsts[partition]})
        raise


def _report_loss(topic: Topic, partition: int) -> None:
    logger.error(
        "Messages on partition %d of %s expired unread. What they asked for will not be sent", partition, topic
    )
