"""Where the brokers are, and librdkafka clients that are set up as Holdback needs them."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from typing import Any, Final, TypeVar

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from ...schemas.limits import MAX_MESSAGE_BYTES
from ..bus import DeliveryError
from .errors import Refused as Refused
from .msk import for_librdkafka

logger = logging.getLogger(__name__)

T = TypeVar("T")

REQUEST_S: Final = 15
MAX_BATCH_BYTES: Final = MAX_MESSAGE_BYTES + 64 * 1024
"""The largest message, with its key and Kafka's framing."""

_CONTACT_ATTEMPTS_S = (0.5, 1.5, 3, 5)
_REFUSALS = (KafkaError._AUTHENTICATION, KafkaError._SSL)
_LEADER_MOVING = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._TRANSPORT,
)


def reason(error: KafkaException) -> str:
    cause = error.args[0]
    return cause.str() if isinstance(cause, KafkaError) else str(cause)


class DeliveryReports:
    """A delivery callback for one or more messages. Any thread that polls the producer may call it."""

    def __init__(self) -> None:
        self.reported = 0
        self.error: KafkaError | None = None
        self.last: Any = None

    def __call__(self, error: KafkaError | None, message: Any) -> None:
        self.error, self.last = self.error or error, message
        self.reported += 1


class _ErrorCallback:
    """librdkafka's `error_cb`. A failed request says only that it timed out; this learns why."""

    def __init__(self) -> None:
        self.last: KafkaError | None = None

    def __call__(self, error: KafkaError) -> None:
        logger.debug("Kafka: %s", error.str())
        if error.code() != KafkaError._ALL_BROKERS_DOWN and not self.refused:
            self.last = error

    @property
    def refused(self) -> bool:
        return self.last is not None and self.last.code() in _REFUSALS


class Cluster:
    def __init__(
        self, brokers: str, prefix: str, options: Mapping[str, Any], replication_factor: int | None = None
    ) -> None:
        self.brokers, self.prefix, self.options = brokers, prefix, dict(options)
        self.replication_factor = replication_factor
        self._errors = _ErrorCallback()

    @cached_property
    def admin(self) -> AdminClient:
        return self._client(AdminClient, {"error_cb": self._errors}, {})

    def producer(self, required: Mapping[str, Any]) -> Producer:
        defaults = {"linger.ms": 2, "retry.backoff.ms": 10, "compression.type": "lz4"}
        exact = {"enable.idempotence": True, "partitioner": "murmur2_random", "message.max.bytes": MAX_BATCH_BYTES}
        return self._client(Producer, {**exact, **required}, defaults)

    def consumer(self, group: str, required: Mapping[str, Any]) -> Consumer:
        exact = {
            "group.id": f"{self.prefix}.{group}",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
        }
        # At its default of 1 s, the back-off after a full queue would starve a fast reader.
        defaults = {"fetch.queue.backoff.ms": 10, "fetch.error.backoff.ms": 100, "queued.max.messages.kbytes": 8192}
        return self._client(Consumer, {**exact, **required}, defaults)

    def contact(self) -> tuple[str, dict[str, int]]:
        """The cluster's id, and the partition count of each topic that has the prefix."""
        self._errors.last = None
        started = time.monotonic()
        for timeout_s in _CONTACT_ATTEMPTS_S:
            try:
                found = self.admin.list_topics(timeout=timeout_s)
            except KafkaException:
                self.admin.poll(0)
                last = self._errors.last
                if self._errors.refused or (last is not None and time.monotonic() - started > 1):
                    break
            else:
                ours = (topic for name, topic in found.topics.items() if name.startswith(f"{self.prefix}."))
                return str(found.cluster_id), {str(topic.topic): len(topic.partitions) for topic in ours}
        detail = last.str() if last else "no answer"
        if self._errors.refused:
            raise Refused(f"cannot log in to Kafka at {self.brokers} ({detail}): check the SASL and TLS options")
        raise DeliveryError(f"cannot reach Kafka at {self.brokers} ({detail}): check the address and that it is up")

    def watermark_offsets(
        self, topic: str, partitions: Iterable[int], *, committed: bool = True
    ) -> dict[int, tuple[int, int]]:
        """For each partition, its first offset and the offset at which its messages, or its committed ones, end."""
        wanted = [TopicPartition(topic, partition) for partition in partitions]
        if not wanted:
            return {}
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        deadline = time.monotonic() + REQUEST_S
        while True:
            # Held here, since another thread may `close` while this one waits for the answers.
            admin = self.admin
            firsts, ends = (
                admin.list_offsets(dict.fromkeys(wanted, spec), isolation_level=level, request_timeout=REQUEST_S)
                for spec in (OffsetSpec.earliest(), OffsetSpec.latest())  # type: ignore[no-untyped-call]
            )
            try:
                return {at.partition: (firsts[at].result().offset, ends[at].result().offset) for at in wanted}
            except KafkaException as error:
                if error.args[0].code() not in _LEADER_MOVING or time.monotonic() > deadline:
                    raise self.failure(f"read the offsets of {topic}", error.args[0]) from error
            finally:
                admin.poll(0)
            time.sleep(0.1)
            with suppress(KafkaException):
                # Refresh the metadata, or the admin client would keep asking the old leader.
                self.admin.list_topics(topic, timeout=1)

    def result(self, future: "Future[T]", doing: str) -> T:
        try:
            return future.result()
        except KafkaException as error:
            raise self.failure(doing, error.args[0]) from error
        finally:
            self.admin.poll(0)

    def failure(self, doing: str, error: KafkaError) -> DeliveryError:
        text = f"could not {doing} on Kafka at {self.brokers}: {error.str()}"
        if error.name().endswith("AUTHORIZATION_FAILED"):
            return Refused(f"{text}. Give this user access to the names that begin with {self.prefix}")
        return DeliveryError(text)

    def close(self) -> None:
        """Drop the connections. The next request makes new ones."""
        self.__dict__.pop("admin", None)

    def _client(self, kind: Callable[[Any], T], required: Mapping[str, Any], defaults: Mapping[str, Any]) -> T:
        """The user's options may tune a client, but cannot override `required`, on which exactly-once depends."""
        common = {
            "client.id": self.prefix,
            # librdkafka would log straight to stderr. Only fatal messages remain, and those are raised as errors too.
            "log_level": 0,
            "log.queue": "debug" not in self.options,
            "socket.nagle.disable": True,
            "reconnect.backoff.max.ms": 2000,
            "enable.metrics.push": False,
        }
        fixed = {"bootstrap.servers": self.brokers, "allow.auto.create.topics": False}
        try:
            return kind({**common, **defaults, **for_librdkafka(self.options), **fixed, **required})
        except KafkaException as error:
            raise Refused(f"the Kafka options are not valid: {reason(error)}") from None
