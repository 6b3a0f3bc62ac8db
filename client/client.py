"""A typed client for producers, operators and dashboards."""

import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import groupby, islice
from typing import Any, Self

from ..schemas.codec import decode_outcome
from ..schemas.commands import Command
from ..schemas.fields import Model
from ..schemas.jsontext import loads
from ..schemas.rejections import InputError
from ..schemas.rule_outcomes import Applied, Refused
from ..schemas.topics import DEFAULT_PREFIX, Topic, partition_for
from ..streams.bus import Bus
from .intake import Sendable, prepare, publish

_CHUNK_EVENTS = 5000


class Client:
    """Sends events and commands, and reads outcomes. Safe to share between threads."""

    def __init__(self, bus: Bus) -> None:
        if isinstance(bus, str):
            raise TypeError("make a client with Client.http(url) or Client.kafka(brokers)")
        self.bus = bus

    @classmethod
    def kafka(cls, brokers: str, *, prefix: str = DEFAULT_PREFIX, options: Mapping[str, Any] | None = None) -> Self:
        """Talk to the topics on Kafka. `options` are librdkafka's, for SASL and TLS."""
        from ..streams.kafka.bus import KafkaBus

        return cls(KafkaBus(brokers, prefix=prefix, options=options or {}))

    @classmethod
    def http(cls, url: str, *, token: str | None = None) -> Self:
        """Talk to a running `holdback serve`."""
        from .http_bus import HttpBus

        return cls(HttpBus(url, token=token))

    def send(self, *events: Sendable) -> None:
        """Append events in order, and return once they are durable.

        Raises `InputError`, having sent nothing, if one is not valid, and `DeliveryError` if the log did not take them.
        """
        for _, group in groupby([prepare(event) for event in events], key=lambda admitted: admitted.topic):
            publish(self.bus, group)

    def send_all(self, events: Iterable[Sendable]) -> int:
        """`send` for any number of events, a few thousand at a time. Returns how many there were."""
        sent, source = 0, iter(events)
        while chunk := list(islice(source, _CHUNK_EVENTS)):
            self.send(*chunk)
            sent += len(chunk)
        return sent

    def command(self, command: Command | Mapping[str, Any] | bytes, *, timeout_s: float = 30) -> Applied | Refused:
        """Send a command and wait for its answer. After a `TimeoutError` it may still take effect."""
        if not isinstance(event := prepare(command).event, Command):
            raise InputError(
                "invalid",
                f"type: {event.model_dump(include={'type'})['type']} is an event and has no answer, so use `send`",
            )
        command = event
        if command.command_id is None:
            command = command.model_copy(update={"command_id": uuid.uuid4().hex})
        partition = partition_for(command.rule, self.bus.partitions)
        start = {partition: self.bus.watermark_offsets(Topic.RULE_OUTCOMES)[partition][1]}
        with closing(self.bus.read(Topic.RULE_OUTCOMES, partitions=[partition], start=start)) as reader:
            self.send(command)
            deadline = time.monotonic() + timeout_s
            while (left_s := deadline - time.monotonic()) > 0:
                for message in reader.poll(min(left_s, 1)):
                    fields = loads(message.value)
                    if fields["rule"] == command.rule and fields.get("command_id") == command.command_id:
                        answer = decode_outcome(message.topic, message.value)
                        assert isinstance(answer, Applied | Refused)
                        return answer
        raise TimeoutError(
            f"command {command.command_id} got no answer in {timeout_s:g} s. It is queued and may still take effect"
        )

    def outcomes(self, topic: Topic | str, *, key: str | None = None, follow: bool = True) -> Iterator[Model]:
        """The committed outcomes on a topic from its beginning, for one rule or tenant if `key` names it.

        Without `follow`, it stops at what is now the end.
        """
        topic = Topic(topic)
        for value in self.values(topic, key=key, follow=follow):
            if (outcome := decode_outcome(topic, value)) is not None:
                yield outcome

    def values(self, topic: Topic | str, *, key: str | None = None, follow: bool = True) -> Iterator[bytes]:
        """`outcomes`, as the JSON that was published."""
        if not isinstance(key, str | None):
            raise TypeError(f"key must be the name of a rule or a tenant, as text, not {type(key).__name__}")
        topic = Topic(topic)
        watermarks = self.bus.watermark_offsets(topic)
        if key is not None:
            partition = partition_for(key, self.bus.partitions)
            watermarks = {partition: watermarks[partition]}
        with closing(self.bus.read(topic, partitions=list(watermarks))) as reader:
            while follow or any(reader.positions().get(at, first) < end for at, (first, end) in watermarks.items()):
                for message in reader.poll(0.2):
                    if key is None or message.key == key.encode():
                        yield message.text()

    def close(self) -> None:
        self.bus.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
