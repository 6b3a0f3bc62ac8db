"""Input positions: where a task resumes, and the copy that is kept in a consumer group for lag monitors."""

import logging
from collections.abc import Mapping
from typing import Final, NamedTuple

import msgspec
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from ...schemas.topics import Side, Topic
from ...tables.errors import StateError
from ...tables.header import read_header, write_header
from ...tables.store import Store
from ..messages import Batch
from .changelog_store import ChangelogLost
from .cluster import REQUEST_S, Cluster
from .topics import changelog_name

logger = logging.getLogger(__name__)

GROUP: Final = "progress"
OFFSET_METADATA: Final = "holdback"
"""Marks the offsets that a task commits. An offset without it was reset by an operator."""

_INPUT_IDS_KEY = b"\0inputs"


class InputLost(StateError):
    """An input no longer has the events that its task should read next."""


class Reported(NamedTuple):
    offset: int
    by_a_task: bool


class Input(NamedTuple):
    """One input partition. `reported` must have been read before the owner record was appended."""

    topic_id: str
    first: int
    end: int
    reported: Reported | None


def read_reported(cluster: Cluster, topics: list[Topic], partitions: list[int]) -> dict[tuple[Topic, int], Reported]:
    names = {topic.named(cluster.prefix): topic for topic in topics}
    wanted = [TopicPartition(name, partition) for name in names for partition in partitions]
    group = f"{cluster.prefix}.{GROUP}"
    asked = cluster.admin.list_consumer_group_offsets(
        [ConsumerGroupTopicPartitions(group, wanted)], request_timeout=REQUEST_S
    )
    return {
        (names[at.topic], at.partition): Reported(at.offset, at.metadata == OFFSET_METADATA)
        for at in cluster.result(asked[group], f"read the offsets of group {group}").topic_partitions
        if at.offset >= 0
    }


def check_positions(
    store: Store, side: Side, partition: int, inputs: Mapping[Topic, Input], prefix: str
) -> Batch | None:
    """Check a restored store's positions against its inputs. The batch, if any, must be committed before reading.

    A new task commits where it starts, so that whatever expires after that is known to be lost.
    """
    header, saved_ids = read_header(store), store.get(_INPUT_IDS_KEY)
    known_ids = msgspec.json.decode(saved_ids or b"{}", type=dict[str, str])
    before = dict(header.positions)
    for topic, found in inputs.items():
        name, position, reported = topic.named(prefix), before.get(topic), found.reported
        recreated = known_ids.get(topic, found.topic_id) != found.topic_id
        if reported and reported.by_a_task and reported.offset > (position or 0) and not recreated:
            raise ChangelogLost(
                f"partition {partition} of {changelog_name(prefix, side)} has the state for {position or 0} offsets "
                f"of {name}, and {reported.offset} were processed",
                prefix,
            )
        if position is None:
            header.positions[topic.value] = found.first
        elif recreated or not found.first <= position <= found.end:
            if reported is None or reported.by_a_task or not found.first <= reported.offset <= found.end:
                raise _input_lost(name, partition, None if recreated else position, found, prefix)
            logger.warning("Skipping to offset %d on partition %d of %s, as was set", reported.offset, partition, name)
            header.positions[topic.value] = reported.offset
            if topic is Topic.COMMANDS and reported.offset < position:
                header.command_cursor = 0
    ids = {topic.value: found.topic_id for topic, found in inputs.items()}
    if header.positions == before and ids == known_ids:
        return None
    positions = {Topic(name): offset for name, offset in header.positions.items()}
    return Batch([], [], [(_INPUT_IDS_KEY, msgspec.json.encode(ids)), write_header(header)], positions)


def _input_lost(name: str, partition: int, position: int | None, found: Input, prefix: str) -> InputLost:
    where, resume = f"partition {partition} of {name}", "earliest"
    if position is None:
        what = f"{name} has been deleted and created again, so any events that were not yet processed are lost"
    elif position < found.first:
        what = f"retention removed offsets {position} to {found.first - 1} of {where} before they were processed"
    else:
        what, resume = f"{where} ends at offset {found.end}, and {position} were processed: Kafka lost events", "latest"
    return InputLost(
        f"{what}. To go on without them, run `kafka-consumer-groups.sh --bootstrap-server BROKER --group "
        f"{prefix}.{GROUP} --topic {name}:{partition} --reset-offsets --to-{resume} --execute`, start again, "
        "and have the producers send what was lost"
    )
