"""A connector that was taken out of the configuration cannot say so itself."""

from collections.abc import Collection

from ...agents.records.views.delivery import stored_rule
from ...schemas.record_events import ConnectorStatus
from .connector import Connector
from .context import Context
from .errors import LedgerUnavailable

_BUILT_IN = ("sql", "webhook", "debezium")


class RemovedConnectors(Connector):
    """Ends their statuses, once. A target's would otherwise show as ever further behind, and hold up every purge."""

    pool = "checks"

    def __init__(self, partition: int, sources: Collection[str], targets: Collection[str]) -> None:
        self._partition, self._sources, self._targets = partition, sources, targets

    def open(self, context: Context) -> None:
        self._context = context

    def poll(self) -> float | None:
        context = self._context
        try:
            for name in context.states.current():
                if context.partition_of(name) == self._partition and (rule := context.ledger(name, stored_rule)):
                    if rule.target and rule.target.kind in _BUILT_IN and name not in self._targets:
                        context.statuses.report(ConnectorStatus(rule=name, connector="target", kind="none"))
                    if rule.source_failure and name not in self._sources:
                        context.statuses.report(ConnectorStatus(rule=name, connector="source", kind="none"))
        except LedgerUnavailable:
            return 1
        return None

    def close(self) -> None:
        pass
