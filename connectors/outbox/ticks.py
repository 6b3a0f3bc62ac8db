"""The relay's side of `streams/outbox_wait.py`: it reads the tasks' `waiting` ticks, and answers them."""

from collections.abc import Mapping
from datetime import timedelta
from itertools import count

from ...schemas.catalog import Tick
from ...schemas.codec import decode, encode
from ...schemas.rejections import InputError
from ...schemas.times import from_ms, to_ms
from ...schemas.topics import Topic, partition_for
from ...streams.bus import Bus
from ...streams.messages import Message

_TICK_START = encode(Tick()).removesuffix(b"}")
_READ_MESSAGES = 5000


class Ticks:
    def __init__(self, bus: Bus, max_wait: timedelta) -> None:
        self.waiting: dict[int, int] = {}
        """For each partition that no relay has answered, the append time of its latest `waiting` tick."""
        self._bus, self._max_wait = bus, max_wait
        ends = {partition: end for partition, (_, end) in bus.watermark_offsets(Topic.NOTICES).items()}
        self._keys = {partition: _key_on(partition, len(ends)) for partition in ends}
        self._reader = bus.read(Topic.NOTICES, start=ends)

    def read(self, timeout_s: float) -> None:
        while messages := self._reader.poll(timeout_s, _READ_MESSAGES):
            for message in messages:
                if message.value.startswith(_TICK_START):
                    self._note(message)
            if len(messages) < _READ_MESSAGES:
                return
            timeout_s = 0

    def announce(self) -> None:
        """Tell every task that a relay is at work, so that each waits for it, or goes on waiting."""
        self._append(dict.fromkeys(self._keys, Tick(max_wait=self._max_wait)))

    def answer(self, asked: Mapping[int, int]) -> None:
        """Call once the log has all that was committed when `waiting` was `asked`."""
        self._append({at: Tick(max_wait=self._max_wait, relayed=from_ms(time_ms)) for at, time_ms in asked.items()})
        for partition, time_ms in asked.items():
            self._answered(partition, time_ms)

    def close(self) -> None:
        self._reader.close()

    def _append(self, ticks: Mapping[int, Tick]) -> None:
        self._bus.append(Topic.NOTICES, [(self._keys[partition], encode(tick)) for partition, tick in ticks.items()])

    def _note(self, message: Message) -> None:
        try:
            tick = decode(message.value, message.topic)
        except InputError:
            return  # The task rejects it.
        if isinstance(tick, Tick) and tick.waiting:
            self.waiting[message.partition] = message.time_ms
        elif isinstance(tick, Tick) and tick.relayed is not None:
            self._answered(message.partition, to_ms(tick.relayed))

    def _answered(self, partition: int, time_ms: int) -> None:
        if self.waiting.get(partition, time_ms) <= time_ms:
            self.waiting.pop(partition, None)


def _key_on(partition: int, partitions: int) -> bytes:
    """A bus chooses the partition by the key."""
    keys = (f"outbox-{number}" for number in count())
    return next(key for key in keys if partition_for(key, partitions) == partition).encode()
