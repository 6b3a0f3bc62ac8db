"""The reads behind the API, the panel and the CLI. Any worker can answer for the whole cluster.

Every method takes the `Caller` and checks its rights, may block, and reports failure as a `Problem` or a
`DeliveryError`. Write an answer with `admin.web.wire.to_json`, which leaves record data as it came.
"""

from dataclasses import dataclass
from typing import Self

from ....client.client import Client
from ....connectors.runtime.rule_states import RuleStateTable
from ....streams.runtime import Runtime
from ..access import Access
from .history import HistoryQueries
from .records import RecordQueries
from .router import QueryRouter
from .rules import RuleQueries


@dataclass(frozen=True)
class Queries:
    router: QueryRouter
    rules: RuleQueries
    records: RecordQueries
    history: HistoryQueries

    @classmethod
    def over(cls, runtime: Runtime, client: Client, access: Access, states: RuleStateTable | None = None) -> Self:
        router, states = QueryRouter(runtime, access), states or RuleStateTable(client.bus)
        history = HistoryQueries(client.bus)
        return cls(router, RuleQueries(router, states, history), RecordQueries(router), history)
