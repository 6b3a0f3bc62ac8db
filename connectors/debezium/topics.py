"""The gate's two topics, which must be alike for a record to keep its partition."""

import logging
import time
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType  # type: ignore[attr-defined]

from ...streams.bus import DeliveryError
from ...streams.kafka.cluster import REQUEST_S, Cluster, reason
from ...streams.kafka.topics import wanted_settings
from .errors import GateError

logger = logging.getLogger(__name__)

_SIZE = "max.message.bytes"
_UNLIMITED_MS = 2**63 - 1
_KEEPING = ("cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms")


@dataclass(frozen=True)
class TopicLimits:
    partitions: int
    max_bytes: int
    """The largest batch that the sink's topic takes."""
    max_age_ms: int | None = None
    """The age of a timestamp at which the sink's topic would delete or refuse its record."""


def partition_count(cluster: Cluster, topic: str) -> int:
    """0 if there is no such topic."""
    try:
        found = cluster.admin.list_topics(topic, timeout=REQUEST_S).topics[topic]
    except KafkaException as error:
        raise cluster.failure(f"look for {topic}", error.args[0]) from error
    if found.error is None or found.error.code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.LEADER_NOT_AVAILABLE):
        return len(found.partitions)
    raise GateError(f"cannot use the topic {topic}: {found.error.str()}")


def ensure_pair(cluster: Cluster, raw: str, to: str) -> TopicLimits:
    """Create whichever topic is missing after the pattern of the other, and refuse two that differ."""
    for name in (raw, to):
        if name in wanted_settings(cluster.prefix):
            raise GateError(f"{name} is one of Holdback's own topics: from is Debezium's topic, and to is the sink's")
    raw_count, to_count = partition_count(cluster, raw), partition_count(cluster, to)
    if not raw_count and not to_count:
        raise GateError(f"neither {raw} nor {to} exists yet: create one of them, or start Debezium")
    if not to_count:
        to_count = _create(cluster, to, raw_count, _settings(cluster, raw, _SIZE, *_KEEPING))
    elif not raw_count:
        # Compacted, as the sink's topic may be, it could lose records before the gate has read them.
        raw_count = _create(cluster, raw, to_count, _settings(cluster, to, _SIZE) | {"cleanup.policy": "delete"})
    if raw_count != to_count:
        raise GateError(
            f"{raw} has {raw_count} partitions and {to} has {to_count}, but every record keeps its partition number: "
            f"give {raw if raw_count < to_count else to} {max(raw_count, to_count)} partitions"
        )
    raw_bytes, to_bytes = (int(_settings(cluster, name, _SIZE)[_SIZE]) for name in (raw, to))
    if to_bytes < raw_bytes:
        raise GateError(f"{raw} takes larger records than {to}: set {_SIZE}={raw_bytes} on {to}")
    return TopicLimits(raw_count, to_bytes, _max_age_ms(cluster, to))


def _max_age_ms(cluster: Cluster, topic: str) -> int | None:
    ages = _settings(cluster, topic, "cleanup.policy", "retention.ms", "message.timestamp.before.max.ms")
    if "delete" not in ages.pop("cleanup.policy"):
        del ages["retention.ms"]
    return min((age for age in map(int, ages.values()) if 0 <= age < _UNLIMITED_MS), default=None)


def _settings(cluster: Cluster, topic: str, *names: str) -> dict[str, str]:
    resource = ConfigResource(ResourceType.TOPIC, topic)
    described = cluster.admin.describe_configs([resource], request_timeout=REQUEST_S)[resource]
    found = cluster.result(described, f"read the settings of {topic}")
    return {name: str(found[name].value) for name in names if name in found}


def _create(cluster: Cluster, topic: str, count: int, settings: dict[str, str]) -> int:
    """Returns the count that it has, since Debezium or another worker may have been quicker."""
    try:
        cluster.admin.create_topics([NewTopic(topic, count, config=settings)], request_timeout=REQUEST_S)[
            topic
        ].result()
        logger.info("Created the topic %s with %d partitions", topic, count)
    except KafkaException as error:
        if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise GateError(f"could not create {topic} ({reason(error)}): create it with {count} partitions") from error
    deadline = time.monotonic() + REQUEST_S
    while not (found := partition_count(cluster, topic)):
        if time.monotonic() > deadline:
            raise DeliveryError(f"the topic {topic} was created, but has not appeared")
        time.sleep(0.1)
    return found
