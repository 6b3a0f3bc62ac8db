"""Validating events on their way to the log, so that the sender hears of a mistake and `rejected` need not."""

from collections.abc import Iterable
from typing import NamedTuple

from ..schemas.catalog import Event, Tick, route
from ..schemas.codec import decode
from ..schemas.rejections import InputError
from ..schemas.topics import Topic
from ..streams.bus import Bus
from ..streams.clock import wall_ms


class Admitted(NamedTuple):
    event: Event
    topic: Topic
    key: str
    value: bytes


def admit(value: bytes, where: str) -> Admitted:
    """Raises `InputError`, whose message begins with `where`."""
    try:
        event = decode(value, None, wall_ms())
        if isinstance(event, Tick):
            raise InputError("invalid", "type: a tick moves only the clock of `holdback run`")
    except InputError as error:
        raise InputError(error.reason, f"{where}: {error}") from None
    return Admitted(event, *route(event), value)


def publish(bus: Bus, events: Iterable[Admitted]) -> None:
    """One append for each topic. The two sides share no state, so only the order within each matters."""
    by_topic: dict[Topic, list[tuple[bytes, bytes]]] = {}
    for admitted in events:
        by_topic.setdefault(admitted.topic, []).append((admitted.key.encode(), admitted.value))
    for topic, messages in by_topic.items():
        bus.append(topic, messages)
