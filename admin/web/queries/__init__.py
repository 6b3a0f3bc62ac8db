"""The one layer behind the API, the panel and the CLI. Any worker's answers for the whole cluster.

Every method takes the `Caller` and checks its rights, may block, and reports failure as a `Problem` or a
`DeliveryError`. Write an answer with `admin.wire.to_json`, which leaves record data as it came.
"""

from dataclasses import dataclass
from typing import Self

from ....client.client import Client
from ....connectors.runtime.rule_states import RuleStateTable
from ....streams.runtime import Runtime
from ..access import Access
from ..commands import Commands
from .notices import NoticeQueries
from .owners import Owners
from .records import RecordQueries
from .rules import RuleQueries


@dataclass(frozen=True)
class Queries:
    owners: Owners
    rules: RuleQueries
    records: RecordQueries
    notices: NoticeQueries
    commands: Commands

    @classmethod
    def over(cls, runtime: Runtime, client: Client, access: Access, states: RuleStateTable | None = None) -> Self:
        owners, states = Owners(runtime, access), states or RuleStateTable(client.bus)
        return cls(
            owners,
            RuleQueries(owners, states, client.bus),
            RecordQueries(owners),
            NoticeQueries(owners, client),
            Commands(owners, states, client),
        )
