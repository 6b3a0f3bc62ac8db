"""The commit: one Kafka transaction, then one write to disk."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from confluent_kafka import KafkaError, KafkaException

from ...schemas.topics import Side, Topic
from ..messages import Batch
from .changelog_store import ChangelogStore
from .cluster import Cluster, Refused, reason
from .topics import changelog_name

_TRANSACTION_MS = 10_000
_RETRY_FOR_S = 30
_ATTEMPT_S = 0.5


class CommitFailed(Exception):
    """The transaction did not commit, or whether it did is unknown. Its producer must not be used again."""


class _Delivery:
    """Where a message landed. A dropped producer may keep its callbacks, so they must not hold a `Committer`."""

    offset = -1

    def __call__(self, error: KafkaError | None, message: Any) -> None:
        if error is None:
            self.offset = message.offset()


class Committer:
    """Each step is a method, so that a fault test can wrap it and crash there."""

    def __init__(
        self, cluster: Cluster, side: Side, partition: int, state: ChangelogStore, abandoned: threading.Event
    ) -> None:
        """Once `abandoned` is set, it stops waiting for the brokers."""
        self._id = f"{cluster.prefix}-{side}-{partition}"
        self._producer = cluster.producer(
            {
                "transactional.id": self._id,
                "transaction.timeout.ms": _TRANSACTION_MS,
                "message.timeout.ms": _TRANSACTION_MS,
                # The task's budget bounds a batch, which has to fit whole.
                "queue.buffering.max.messages": 10_000_000,
                # Committing flushes at once. Whatever left before that would go in small, costly requests.
                "linger.ms": 1000,
            }
        )
        self._names = {topic: topic.named(cluster.prefix) for topic in Topic}
        self._changelog = changelog_name(cluster.prefix, side)
        self._partition, self._state, self._abandoned = partition, state, abandoned
        self._header = _Delivery()

    def fence(self) -> None:
        """End the last owner's open transaction, and make sure that it never commits another."""
        self._retry(self._producer.init_transactions)

    def commit(self, batch: Batch) -> None:
        try:
            self.begin()  # 1. Nothing has left the process.
            self.send_outputs(batch)  # 2. Readers see none of it, and the next owner would abort it.
            self.send_rows(batch)  # 3. The same. The last row holds the clock and the input positions.
        except KafkaException as error:
            self._fail(error)
        self.end()  # 4. Committed. The disk is behind, and a restore would catch it up.
        self.store(batch)  # 5. Queries see it.

    def begin(self) -> None:
        self._header = _Delivery()
        self._producer.begin_transaction()

    def send_outputs(self, batch: Batch) -> None:
        produce, names, partition = self._producer.produce, self._names, self._partition
        for topic, key, value in batch.outputs:
            produce(names[topic], value or None, key, partition)
        for home, message in batch.forwards:
            produce(names[message.topic], message.value, message.key, home)

    def send_rows(self, batch: Batch) -> None:
        # Only the header has a delivery callback, since each takes the GIL. A lost row fails the transaction anyway.
        produce, changelog, partition = self._producer.produce, self._changelog, self._partition
        for key, value in batch.writes[:-1]:
            produce(changelog, value, key, partition)
        key, value = batch.writes[-1]
        produce(changelog, value, key, partition, on_delivery=self._header)

    def end(self) -> None:
        self._retry(self._producer.commit_transaction)
        if self._header.offset < self._state.next_offset:
            raise CommitFailed(f"{self._changelog} put a commit at offset {self._header.offset}, behind the last one")

    def store(self, batch: Batch) -> None:
        self._state.write(batch.writes, self._header.offset + 1)

    def close(self) -> None:
        self._producer.purge(blocking=False)
        # Drain the delivery callbacks of what was purged, so that the producer ends with nothing in its queue.
        with suppress(KafkaException):
            self._producer.poll(0)
        del self._producer

    def _fail(self, error: KafkaException) -> NoReturn:
        if error.args[0].code() == KafkaError._FATAL:
            # It says only "Fatal error". An abort fails too, and gives the cause, such as having been fenced.
            self._retry(self._producer.abort_transaction)
        raise CommitFailed(f"transaction {self._id}: {reason(error)}") from None

    def _retry(self, call: Callable[[float], object]) -> None:
        """A call that times out goes on in the background, and calling again waits for that same request."""
        deadline = time.monotonic() + _RETRY_FOR_S
        while True:
            try:
                call(_ATTEMPT_S)
                return
            except KafkaException as error:
                cause = error.args[0]
                if cause.name().endswith("AUTHORIZATION_FAILED"):
                    raise Refused(f"Kafka does not let this user write as {self._id}: {cause.str()}") from None
                if not cause.retriable() or self._abandoned.is_set() or time.monotonic() > deadline:
                    raise CommitFailed(f"transaction {self._id}: {cause.str()}") from None
