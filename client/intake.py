"""Validating events on their way to the log, so that a mistake is raised to the sender and never reaches `rejected`."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..schemas.catalog import Event, Tick, route
from ..schemas.codec import decode, encode, refuse_distant_send
from ..schemas.notice_events import Cancellation, Notification
from ..schemas.rejections import InputError
from ..schemas.topics import Topic
from ..streams.bus import Bus
from ..streams.clock import wall_ms

Sendable = Event | Mapping[str, Any] | bytes


class Admitted(NamedTuple):
    event: Event
    topic: Topic
    key: str
    value: bytes


def prepare(event: Sendable) -> Admitted:
    """Validate an event of the Python client. A notification or cancellation with no `occurred_at` gets the time."""
    now = datetime.now(UTC)
    if isinstance(event, Notification | Cancellation) and event.occurred_at is None:
        event = event.model_copy(update={"occurred_at": now})
    elif isinstance(event, Mapping) and event.get("type") in ("notification", "cancellation"):
        event = {**event, "occurred_at": event.get("occurred_at") or now}
    admitted = _validate(encode(event), None, "; a worker appends its own")
    refuse_distant_send(admitted.event, wall_ms())
    return admitted


def admit(value: bytes, where: str) -> Admitted:
    """Validate an event of a file or a request. Raises `InputError`, whose message begins with `where`."""
    try:
        return _validate(value, wall_ms())
    except InputError as error:
        raise InputError(error.reason, f"{where}: {error}") from None


def _validate(value: bytes, now_ms: int | None, tick_hint: str = "") -> Admitted:
    event = decode(value, None, now_ms, fast=True)
    if isinstance(event, Tick):
        raise InputError("invalid", f"type: a tick moves only the clock of `holdback run`{tick_hint}")
    return Admitted(event, *route(event), value)


def publish(bus: Bus, events: Iterable[Admitted]) -> None:
    """One append for each topic. Records and notices share no state, so only the order within a topic matters."""
    by_topic: dict[Topic, list[tuple[bytes, bytes]]] = {}
    for admitted in events:
        by_topic.setdefault(admitted.topic, []).append((admitted.key.encode(), admitted.value))
    for topic, messages in by_topic.items():
        bus.append(topic, messages)
