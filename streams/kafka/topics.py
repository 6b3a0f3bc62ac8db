"""Creating the topics, and refusing ones whose settings would lose or reorder something."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType  # type: ignore[attr-defined]

from ...schemas.topics import INPUTS, Side, Topic
from ...tables.errors import StateError
from ..bus import DeliveryError
from ..runtime import DEFAULT_PARTITIONS
from .added_partitions import refuse_added_partitions
from .cluster import MAX_BATCH_BYTES, REQUEST_S, Cluster, reason

_MIB = 1024 * 1024
_CAPPED = (
    f"Holdback cannot run on a cluster that caps messages below {MAX_BATCH_BYTES:,} bytes, "
    "since one outcome or row can hold what came in several events of 1 MB"
)
_PERMANENT = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.POLICY_VIOLATION,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_PARTITIONS,
)


class WrongTopics(StateError):
    """The topics cannot be created, or cannot be used as they are."""


@dataclass(frozen=True)
class Changelog:
    name: str
    topic_id: str
    delete_retention_ms: float


@dataclass(frozen=True)
class ClusterTopics:
    """The topics as they were found."""

    partitions: int
    changelogs: Mapping[Side, Changelog]
    input_ids: Mapping[Topic, str]


def changelog_name(prefix: str, side: Side) -> str:
    return f"{prefix}.{side}-changelog"


def wanted_settings(prefix: str) -> dict[str, dict[str, str]]:
    plain = {"cleanup.policy": "delete", "max.message.bytes": str(MAX_BATCH_BYTES)}
    # Kafka compacts only closed segments, and at its default size a restore would read a gigabyte of old rows.
    compacted = plain | {"cleanup.policy": "compact", "segment.bytes": str(64 * _MIB)}
    return {
        **{topic.named(prefix): plain for topic in Topic},
        **{topic.named(prefix): plain | {"message.timestamp.type": "LogAppendTime"} for topic in INPUTS},
        Topic.RULE_STATES.named(prefix): compacted,
        **{changelog_name(prefix, side): compacted for side in Side},
    }


def ensure_topics(cluster: Cluster, partitions: int | None = None) -> ClusterTopics:
    """Create what is missing and check the rest. Without `partitions`, the count is that of the existing topics."""
    wanted = wanted_settings(cluster.prefix)
    deadline = time.monotonic() + 2 * REQUEST_S
    while True:
        _, found = cluster.contact()
        counts = {name: found[name] for name in wanted if found.get(name)}
        if len(counts) == len(wanted) and len(set(counts.values())) == 1:
            changelogs = [changelog_name(cluster.prefix, side) for side in Side]
            refuse_added_partitions(cluster, changelogs, counts[changelogs[0]])
        count = _one_count(counts, partitions)
        try:
            if len(counts) == len(wanted):
                return _check(cluster, count, wanted)
            _create(cluster, count, {name: settings for name, settings in wanted.items() if name not in counts})
        except KafkaException as error:
            if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise cluster.failure("set up the topics", error.args[0]) from error
        # Brokers learn of a new topic one by one, whichever worker created it.
        if time.monotonic() > deadline:
            raise DeliveryError(f"the topics that were created on Kafka at {cluster.brokers} have not appeared")
        time.sleep(0.1)


def _one_count(counts: Mapping[str, int], asked: int | None) -> int:
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise WrongTopics(
            f"the topics must all have the same number of partitions, but {listed}. Adding partitions moves rules "
            "away from their state: delete the odd topics if they hold nothing that you need, or move to a new "
            "--prefix with `holdback backup` and `holdback load`"
        )
    for name, count in counts.items():
        if asked not in (None, count):
            raise WrongTopics(
                f"{name} has {count} partitions, not {asked}, and the number is fixed when the topics are created: "
                f"start with --partitions {count}, or move to a new --prefix with `holdback backup` and `holdback load`"
            )
        return count
    return asked or DEFAULT_PARTITIONS


def _create(cluster: Cluster, count: int, missing: Mapping[str, dict[str, str]]) -> None:
    topics = [
        NewTopic(name, count, cluster.replication_factor or -1, config=settings) for name, settings in missing.items()
    ]
    for name, created in cluster.admin.create_topics(topics, request_timeout=REQUEST_S).items():
        try:
            created.result()
        except KafkaException as error:
            # With the brokers' own factor, too few brokers means only that some are down.
            too_few = cluster.replication_factor and error.args[0].code() == KafkaError.INVALID_REPLICATION_FACTOR
            if too_few or error.args[0].code() in _PERMANENT:
                settings = ", ".join(f"{key}={value}" for key, value in missing[name].items())
                raise WrongTopics(
                    f"Kafka would not create {name} ({reason(error)}): put that right, "
                    f"or have the topic created with {count} partitions and {settings}"
                    + (f". {_CAPPED}" if "message.bytes" in reason(error) else "")
                ) from error
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise


def _check(cluster: Cluster, count: int, wanted: Mapping[str, Mapping[str, str]]) -> ClusterTopics:
    admin, prefix = cluster.admin, cluster.prefix
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in wanted]
    found = {
        resource.name: {key: str(entry.value) for key, entry in described.result().items()}
        for resource, described in admin.describe_configs(resources, request_timeout=REQUEST_S).items()
    }
    if faults := [fault for name in wanted for fault in _faults(name, wanted[name], found[name])]:
        raise WrongTopics("\n".join(faults))
    descriptions = admin.describe_topics(TopicCollection(list(wanted)), request_timeout=REQUEST_S)
    ids = {name: str(described.result().topic_id) for name, described in descriptions.items()}
    names = {side: changelog_name(prefix, side) for side in Side}
    changelogs = {side: Changelog(name, ids[name], _delete_retention_ms(found[name])) for side, name in names.items()}
    return ClusterTopics(count, changelogs, {topic: ids[topic.named(prefix)] for topic in INPUTS})


def _delete_retention_ms(settings: Mapping[str, str]) -> float:
    """Redpanda says -1 where it never removes a deletion."""
    retention_ms = int(settings.get("delete.retention.ms", 86_400_000))
    return math.inf if retention_ms < 0 else retention_ms


def _faults(name: str, wanted: Mapping[str, str], found: Mapping[str, str]) -> Iterator[str]:
    def fault(setting: str, harm: str) -> str:
        return (
            f"{name} has {setting}={found[setting]}, so {harm}: run `kafka-configs.sh --bootstrap-server BROKER "
            f"--alter --topic {name} --add-config {setting}={wanted[setting]}`"
        )

    is_input = "message.timestamp.type" in wanted
    if is_input and found["message.timestamp.type"] != "LogAppendTime":
        yield fault("message.timestamp.type", "a producer's clock could end a wait")
    if found["cleanup.policy"] != wanted["cleanup.policy"]:
        keeps_state = wanted["cleanup.policy"] == "compact"
        yield fault("cleanup.policy", "retention would delete state" if keeps_state else "compaction would lose events")
    if int(found["max.message.bytes"]) < (_MIB if is_input else MAX_BATCH_BYTES):
        yield f"{fault('max.message.bytes', 'one large record would block its partition')}. {_CAPPED}"
