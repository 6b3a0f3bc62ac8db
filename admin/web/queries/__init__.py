"""The reads behind the API, the panel and the CLI. Any worker can answer for the whole cluster.

Every method takes the `Caller` and checks its rights, may block, and reports failure as a `Problem` or a
`DeliveryError`. Write an answer with `admin.web.wire.to_json`, which leaves record data as it came.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Self

from ....client.client import Client
from ....connectors.outbox.config import OutboxConfig
from ....connectors.runtime.rule_states import RuleStateTable
from ....streams.runtime import Runtime
from ..access import Access
from .audit import AuditQueries
from .history import HistoryQueries
from .notices import NoticeQueries
from .records import RecordQueries
from .rejected import RejectedQueries
from .router import QueryRouter
from .rules import RuleQueries


@dataclass(frozen=True)
class Queries:
    router: QueryRouter
    rules: RuleQueries
    records: RecordQueries
    history: HistoryQueries
    audit: AuditQueries
    rejected: RejectedQueries
    notices: NoticeQueries

    @classmethod
    def over(
        cls,
        runtime: Runtime,
        client: Client,
        access: Access,
        states: RuleStateTable | None = None,
        outbox: OutboxConfig | None = None,
        senders: Collection[str] | None = None,
        direct_url: Callable[[str], str] = str,
    ) -> Self:
        bus, router = client.bus, QueryRouter(runtime, access, direct_url)
        history = HistoryQueries(bus)
        rules = RuleQueries(router, states or RuleStateTable(bus), history)
        rejected = RejectedQueries(bus, outbox)
        notices = NoticeQueries(router, rejected, senders)
        return cls(router, rules, RecordQueries(router), history, AuditQueries(bus), rejected, notices)
