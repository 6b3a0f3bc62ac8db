"""Reading outcomes for a connector whose messages lose their worth with age."""

import logging
from collections.abc import Iterator

from ..schemas.topics import Topic
from ..streams.bus import Bus, PositionLost, Reader
from ..streams.messages import Message

log = logging.getLogger(__name__)


def poll_group(bus: Bus, topic: Topic, reader: Reader, timeout_s: float, limit: int = 1000) -> list[Message]:
    """If retention has passed the group, say so and move it on: else it would fail here after every restart."""
    try:
        return reader.poll(timeout_s, limit)
    except PositionLost:
        spans = bus.watermark_offsets(topic)
        lost = {at: spans[at][0] for at, offset in reader.positions().items() if offset < spans[at][0]}
        if lost:
            log.error("%s expired unread on partitions %s. What they asked for will not be sent", topic, sorted(lost))
            reader.commit(lost)
        raise


def drain(reader: Reader, timeout_s: float = 0) -> Iterator[Message]:
    """Everything that has arrived, waiting only for the first of it."""
    while messages := reader.poll(timeout_s):
        yield from messages
        timeout_s = 0
