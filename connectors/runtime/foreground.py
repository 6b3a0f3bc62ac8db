"""Runs one sink in the caller's thread, for a command that must know when it has finished."""

import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import Event

from ...schemas.topics import Topic
from ...streams.bus import GroupPartition
from ...streams.messages import Message
from .context import Context
from .errors import ConnectorError, Outage, retry_wait_s
from .sink import Sink, SinkTask

_POLL_S = 0.02


def run_sink(context: Context, sink: Sink, patience_s: float) -> Generator[int, None, None]:
    """Apply all that has been published, yielding after each batch how many offsets are left.

    An outage is retried until `patience_s` has passed with no progress, and then raised.
    """
    task, woken = SinkTask(sink), Event()
    failures, progress, progressed_s = 0, 0, time.monotonic()

    def note_progress() -> None:
        nonlocal failures, progress, progressed_s
        if task.progress != progress:
            failures, progress, progressed_s = 0, task.progress, time.monotonic()

    while True:
        try:
            task.open(replace(context, wake=woken.set))
            subscription = task.subscription
            assert subscription is not None
            while True:
                woken.clear()
                was_done, wait_s = subscription.position >= subscription.end, task.poll()
                note_progress()
                yield max(0, subscription.end - subscription.position)
                if was_done and wait_s != 0:
                    return
                woken.wait(0 if wait_s == 0 else _POLL_S)
        except ConnectorError as error:
            task.on_failure(error)
            note_progress()
            failures += 1
            wait_s = retry_wait_s(failures, error)
            if not isinstance(error, Outage) or time.monotonic() + wait_s > progressed_s + patience_s:
                raise
        finally:
            task.close()
        time.sleep(wait_s)


@contextmanager
def unread(context: Context, topic: Topic, rule: str, group: str) -> Iterator[Iterator[Message]]:
    """The rule's messages that the group has not read. They count as read once the block has ended."""
    at = GroupPartition(group, topic, context.partition_of(rule))
    end = context.end_offset(topic, rule)
    yield (message for message in context.read(topic, rule, context.offsets.load(at) or 0) if message.offset < end)
    context.offsets.commit(at, lambda: end, wait=True)
