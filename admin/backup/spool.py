"""Messages from several partitions, merged on disk."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from ...schemas.topics import Topic
from ...streams.messages import Message
from ...tables.keys import range_end
from ...tables.rocks import RocksStore
from .deployment import scan
from .file import in_blocks

_decode = msgspec.msgpack.Decoder(Message).decode


class Spool:
    """Gives a topic's messages back by rank and then by time, with each partition's own in their order."""

    def __init__(self, folder: Path, rank: Callable[[Message], int]) -> None:
        """`rank` must never fall from one message of a partition to the next."""
        self._store, self._rank = RocksStore(folder), rank
        self._latest_ms: defaultdict[tuple[Topic, int], int] = defaultdict(int)
        self.counts: defaultdict[Topic, int] = defaultdict(int)

    def add(self, messages: Iterable[Message]) -> None:
        for block in in_blocks(messages, lambda message: len(message.value)):
            self._store.write([(self._key(message), msgspec.msgpack.encode(message)) for message in block])

    def read(self, topic: Topic) -> Iterator[Message]:
        start = f"{topic}/".encode()
        for page in scan(self._store, start, range_end(start)):
            yield from (_decode(value) for _, value in page)

    def close(self) -> None:
        self._store.close()

    def _key(self, message: Message) -> bytes:
        topic, at = message.topic, (message.topic, message.partition)
        self._latest_ms[at] = time_ms = max(message.time_ms, self._latest_ms[at])
        self.counts[topic] += 1
        order = self._rank(message).to_bytes(4), time_ms.to_bytes(8), self.counts[topic].to_bytes(8)
        return b"%b/%b%b%b" % (topic.encode(), *order)
