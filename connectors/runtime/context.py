"""What the runtime gives a connector to work with."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ...agents.records.views import Missing
from ...client.client import Client
from ...schemas.topics import Side, Topic, partition_for
from ...streams.bus import DirectBus
from ...streams.messages import Message
from ...streams.runtime import OwnedElsewhere, Unavailable
from ...tables.store import Store
from .errors import LedgerUnavailable, Outage
from .feed import Feed
from .offsets import GroupOffsets
from .rule_states import RuleStateTable
from .status import StatusReporter

T = TypeVar("T")
Query = Callable[[Side, int, Callable[[Store], Any]], Any]
"""`Runtime.query`."""

_FOLLOWED = (Topic.RECORD_OUTCOMES, Topic.RULE_OUTCOMES)
_READ_MESSAGES = 5000
_POLL_S = 0.1


@dataclass(frozen=True)
class Context:
    """`stopping` and `wake` are one connector's own. The rest is shared by all in the process."""

    bus: DirectBus
    client: Client
    states: RuleStateTable
    offsets: GroupOffsets
    feeds: dict[Topic, Feed]
    statuses: StatusReporter
    query: Query | None
    dry_run: bool
    stopping: threading.Event = field(default_factory=threading.Event)
    wake: Callable[[], None] = lambda: None
    """Has the connector polled again soon."""

    def partition_of(self, rule: str) -> int:
        return partition_for(rule, self.bus.partitions)

    def ledger(self, rule: str, view: Callable[[Store, str], T]) -> T | None:
        """Read the rule's tables, which its own connectors have beside them. None if it has none."""
        if self.query is None:
            return None
        try:
            found: T = self.query(Side.RECORDS, self.partition_of(rule), lambda store: view(store, rule))
        except Missing:
            return None
        except (Unavailable, OwnedElsewhere) as error:
            raise LedgerUnavailable(str(error)) from None
        return found

    def end_offset(self, topic: Topic, rule: str) -> int:
        return self.bus.watermark_offsets(topic)[self.partition_of(rule)][1]

    def read(self, topic: Topic, rule: str, start: int = 0, *, follow_s: float = 0) -> Iterator[Message]:
        """The rule's messages from `start`, or from the oldest, up to the present end and for `follow_s` after it."""
        first, end = self.bus.watermark_offsets(topic)[partition := self.partition_of(rule)]
        until_s = time.monotonic() + follow_s
        subscription = self.feeds[topic].subscribe(partition, rule, min(max(first, start), end), end, lambda: None)
        with closing(subscription):
            while subscription.position < end or time.monotonic() < until_s:
                if self.stopping.is_set():
                    raise Outage("the connector was stopped")
                messages, after = subscription.peek(_READ_MESSAGES, _POLL_S)
                yield from messages
                subscription.acknowledge(after)


@contextmanager
def open_context(bus: DirectBus, *, query: Query | None = None, dry_run: bool = False) -> Iterator[Context]:
    """On a dry run no offset is committed, and targets write and report nothing."""
    with ExitStack() as shared:
        states = shared.enter_context(closing(RuleStateTable(bus)))
        feeds = {topic: shared.enter_context(closing(Feed(bus, topic))) for topic in _FOLLOWED}
        offsets = shared.enter_context(closing(GroupOffsets(bus, read_only=dry_run)))
        statuses = shared.enter_context(closing(StatusReporter(client := Client(bus))))
        context = Context(bus, client, states, offsets, feeds, statuses, query, dry_run)
        shared.callback(context.stopping.set)
        yield context
