"""Backing up a deployment on Kafka, and loading one."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicCollection, TopicPartition

from ...schemas.topics import INPUTS, Side, Topic
from ...streams.bus import Bus, DeliveryError
from ...streams.kafka.bus import KafkaBus
from ...streams.kafka.changelog_store import ChangelogFetch, ChangelogStore
from ...streams.kafka.cluster import REQUEST_S, Cluster, DeliveryReports
from ...streams.kafka.progress import Input, check_positions, read_reported
from ...streams.kafka.topics import Changelog, changelog_name, ensure_topics, wanted_settings
from ...tables.store import Store
from ..errors import SetupError
from .deployment import NewMessage, Windows
from .groups import Gate, Group

_OPEN_TRANSACTION_S = 30
"""The brokers abort what a killed worker left open after 10 s, and look for such transactions every 10 s."""
_GROUPS_AT_ONCE = 200


class _Record(msgspec.Struct):
    offset: int
    timestamp: int
    key: bytes
    value: bytes | None


class KafkaSource:
    def __init__(self, cluster: Cluster, consumers: Collection[str]) -> None:
        """`consumers` are groups without the prefix, whose positions are carried too."""
        self._cluster, self._consumers, prefix = cluster, consumers, cluster.prefix
        self.bus: Bus = KafkaBus(cluster.brokers, prefix=prefix, options=cluster.options)
        self.cluster_id: str | None
        self.cluster_id, self._counts = cluster.contact()
        if missing := [name for name in wanted_settings(prefix) if name not in self._counts]:
            raise SetupError(f"Kafka at {cluster.brokers} has no topic {missing[0]}: check --brokers and --prefix")
        self.partitions = max(self._counts[changelog_name(prefix, side)] for side in Side)
        _refuse_members(cluster, [f"{prefix}.workers", *consumers])
        self._written = self._at_rest()
        described = cluster.admin.describe_topics(TopicCollection(list(self._counts)), request_timeout=REQUEST_S)
        self._ids = {name: str(cluster.result(one, f"describe {name}").topic_id) for name, one in described.items()}

    def copy_state(self, side: Side, partition: int, folder: Path) -> Store:
        """With the checks that a worker makes before it starts a task."""
        cluster, name = self._cluster, changelog_name(self._cluster.prefix, side)
        state = ChangelogStore(folder, changelog := Changelog(name, self._ids[name], math.inf))
        try:
            first, end = self._written[name].get(partition, (0, 0))
            if end:
                state.reconcile(changelog, first, end, cluster.prefix)
                for fetched in _fetches(cluster, name, partition, end):
                    state.restore(fetched)
            if opening := check_positions(state.store, side, partition, self._inputs(side, partition), cluster.prefix):
                state.store.write(opening.writes)
        except BaseException:
            state.close()
            raise
        return state.store

    def groups(self) -> tuple[list[Group], list[Gate]]:
        cluster, prefix = self._cluster, f"{self._cluster.prefix}."
        listed = cluster.result(cluster.admin.list_consumer_groups(request_timeout=REQUEST_S), "list the groups")
        if listed.errors:
            raise cluster.failure("list the groups", listed.errors[0])
        names = sorted({one.group_id for one in listed.valid if one.group_id.startswith(prefix)} | {*self._consumers})
        topics = {topic.named(cluster.prefix): topic for topic in Topic if topic not in INPUTS}
        groups, gates = [], []
        for (name, topic), offsets in _group_offsets(cluster, names).items():
            if topic in topics:
                groups.append(Group(name.removeprefix(prefix), topics[topic], offsets, name.startswith(prefix)))
            elif name.startswith(f"{prefix}gate-in."):
                gates.append(Gate(name.removeprefix(prefix), topic, offsets))
        if idle := set(self._consumers) - {_full_name(cluster, group) for group in groups}:
            raise SetupError(f"--group {min(idle)}: it has no position on a topic of outcomes of {cluster.prefix}")
        return groups, gates

    def appended(self, topic: Topic) -> Windows:
        name = topic.named(self._cluster.prefix)
        return self._cluster.watermark_offsets(name, range(self._counts[name]), committed=False)

    def check_unchanged(self) -> None:
        if _ends(self._offsets(committed=False)) != _ends(self._written):
            raise SetupError("a worker ran during the backup, so none was written: stop every worker, and try again")

    def close(self) -> None:
        self.bus.close()

    def _at_rest(self) -> dict[str, Windows]:
        deadline = time.monotonic() + _OPEN_TRANSACTION_S
        while _ends(offsets := self._offsets(committed=True)) != _ends(self._offsets(committed=False)):
            if time.monotonic() > deadline:
                raise SetupError(f"a transaction on the topics of {self._cluster.prefix} stays open: stop every worker")
            time.sleep(0.2)
        return offsets

    def _offsets(self, *, committed: bool) -> dict[str, Windows]:
        """Of the topics that workers write."""
        inputs = [topic.named(self._cluster.prefix) for topic in INPUTS]
        return {
            name: self._cluster.watermark_offsets(name, range(self._counts[name]), committed=committed)
            for name in wanted_settings(self._cluster.prefix)
            if name not in inputs
        }

    def _inputs(self, side: Side, partition: int) -> dict[Topic, Input]:
        cluster, inputs = self._cluster, {}
        for topic in side.inputs:
            if partition < self._counts[name := topic.named(cluster.prefix)]:
                reported = read_reported(cluster, [topic], [partition]).get((topic, partition))
                first, end = cluster.watermark_offsets(name, [partition])[partition]
                inputs[topic] = Input(self._ids[name], first, end, reported)
        return inputs


class KafkaDestination:
    def __init__(self, cluster: Cluster, partitions: int | None, groups: Iterable[Group]) -> None:
        self._cluster, prefix = cluster, cluster.prefix
        counts = cluster.contact()[1]
        for name in wanted_settings(prefix):
            offsets = cluster.watermark_offsets(name, range(counts.get(name, 0)), committed=False)
            if any(end for _, end in offsets.values()):
                raise SetupError(
                    f"{name} is not empty, and a backup is loaded only into a new deployment: give another --prefix. "
                    f"If the topics of {prefix} are from a load that did not finish, delete them all and load again"
                )
        _refuse_members(cluster, [f"{prefix}.workers", *{group.name for group in groups if not group.prefixed}])
        self.partitions = ensure_topics(cluster, partitions).partitions
        limits = {"message.timeout.ms": 4 * REQUEST_S * 1000, "queue.buffering.max.kbytes": 32_768}
        self._producer = cluster.producer({**limits, "delivery.report.only.error": True})
        self._failures = DeliveryReports()

    def write_rows(self, side: Side, rows: Iterable[tuple[int, bytes, bytes]]) -> None:
        name = changelog_name(self._cluster.prefix, side)
        for partition, key, value in rows:
            self._produce(name, partition, key, value, 0)

    def append(self, topic: Topic, messages: Sequence[NewMessage]) -> None:
        name = topic.named(self._cluster.prefix)
        for partition, time_ms, key, value in messages:
            self._produce(name, partition, key, value or None, time_ms or 0)

    def commit_groups(self, groups: Iterable[Group], gates: Iterable[Gate]) -> None:
        cluster = self._cluster
        wanted = [(_full_name(cluster, group), group.topic.named(cluster.prefix), group.offsets) for group in groups]
        wanted += [(f"{cluster.prefix}.{gate.group}", gate.topic, gate.offsets) for gate in gates]
        requests = [
            ConsumerGroupTopicPartitions(name, [TopicPartition(topic, *position) for position in offsets.items()])
            for name, topic, offsets in wanted
        ]
        _ask_groups(cluster, cluster.admin.alter_consumer_group_offsets, requests, "commit")

    def flush(self) -> None:
        # Every message is reported within the delivery time-out, so this ends.
        while self._producer.flush(0.1):
            self._raise_failure()
        self._raise_failure()

    def check_alone(self) -> None:
        """A worker whose owner record follows the load's first header reads that header, and exits."""
        for name in (changelog_name(self._cluster.prefix, side) for side in Side):
            offsets = self._cluster.watermark_offsets(name, range(self.partitions), committed=False)
            if any(end > 1 for _, end in offsets.values()):
                raise SetupError(f"a worker or another load has written to {name}: stop it, and give another --prefix")

    def close(self) -> None:
        self._producer.purge(blocking=False)

    def _produce(self, topic: str, partition: int, key: bytes | None, value: bytes | None, time_ms: int) -> None:
        while True:
            try:
                self._producer.produce(topic, value, key, partition, on_delivery=self._failures, timestamp=time_ms)
                return
            except BufferError:
                self._producer.poll(0.02)
                self._raise_failure()
            except KafkaException as error:
                raise self._cluster.failure(f"append to {topic}", error.args[0]) from error

    def _raise_failure(self) -> None:
        if self._failures.error is not None:
            raise self._cluster.failure("load the backup", self._failures.error)


def _ends(offsets: Mapping[str, Windows]) -> list[int]:
    return [end for windows in offsets.values() for _, end in windows.values()]


def _full_name(cluster: Cluster, group: Group) -> str:
    return f"{cluster.prefix}.{group.name}" if group.prefixed else group.name


def _refuse_members(cluster: Cluster, groups: list[str]) -> None:
    for name, described in cluster.admin.describe_consumer_groups(groups, request_timeout=REQUEST_S).items():
        if members := cluster.result(described, f"describe the group {name}").members:
            hosts = ", ".join(sorted({member.host.lstrip("/") for member in members}))
            raise SetupError(
                f"the group {name} has members, on {hosts}: stop them first. "
                "One that was killed stays in its group for some seconds"
            )


def _group_offsets(cluster: Cluster, names: list[str]) -> dict[tuple[str, str], dict[int, int]]:
    """By group, topic and partition."""
    offsets: defaultdict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    requests = [ConsumerGroupTopicPartitions(name) for name in names]
    for name, at in _ask_groups(cluster, cluster.admin.list_consumer_group_offsets, requests, "read"):
        if at.offset >= 0:
            offsets[name, at.topic][at.partition] = at.offset
    return offsets


def _ask_groups(
    cluster: Cluster, ask: Any, requests: list[ConsumerGroupTopicPartitions], verb: str
) -> list[tuple[str, TopicPartition]]:
    """Kafka takes one group in each request, so many are sent before the first answer is awaited."""
    answers = []
    for first in range(0, len(requests), _GROUPS_AT_ONCE):
        asked = [ask([request], request_timeout=REQUEST_S) for request in requests[first : first + _GROUPS_AT_ONCE]]
        for name, future in (item for futures in asked for item in futures.items()):
            doing = f"{verb} the offsets of group {name}"
            for at in cluster.result(future, doing).topic_partitions:
                if at.error:
                    raise cluster.failure(doing, at.error)
                answers.append((name, at))
    return answers


def _fetches(cluster: Cluster, name: str, partition: int, end: int) -> Iterator[ChangelogFetch]:
    with closing(cluster.consumer("reader", {})) as consumer:
        consumer.assign([TopicPartition(name, partition, 0)])
        position, deadline = 0, time.monotonic() + 2 * REQUEST_S
        while position < end:
            begin, records = position, []
            fetched: list[Any] = consumer.consume(2000, 0.05)
            for message in fetched:
                if (error := message.error()) is None:
                    records.append(_Record(message.offset(), message.timestamp()[1], message.key(), message.value()))
                elif error.code() != KafkaError._PARTITION_EOF:
                    raise cluster.failure(f"read {name}", error)
                position = max(position, message.offset() + (error is None))
            if position > begin:
                yield ChangelogFetch(begin, position, records, end)
                deadline = time.monotonic() + 2 * REQUEST_S
            elif time.monotonic() > deadline:
                raise DeliveryError(f"{name} on Kafka at {cluster.brokers} could not be read to its end")
