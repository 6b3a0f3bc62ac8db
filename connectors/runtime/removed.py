"""A connector that was taken out of the configuration, or that cannot be made, cannot say so itself."""

import logging
from collections.abc import Collection

from ...agents.records.views.delivery import stored_rule
from ...schemas.record_events import ConnectorStatus
from .connector import Connector
from .context import Context
from .errors import LedgerUnavailable
from .status import status_error

logger = logging.getLogger(__name__)

_BUILT_IN = ("sql", "webhook", "debezium")
_UNFIT = "its connectors are stopped, because it does not fit its template: "
_REPORT_AGAIN_S = 60


class RemovedConnectors(Connector):
    """Ends their statuses, once. A target's would otherwise show as ever further behind, and hold up every purge."""

    pool = "checks"

    def __init__(
        self, partition: int, sources: Collection[str], targets: Collection[str], fitting: Collection[str]
    ) -> None:
        """`fitting` are the rules whose connectors could be made."""
        self._partition, self._sources, self._targets, self._fitting = partition, sources, targets, fitting

    def open(self, context: Context) -> None:
        self._context = context

    def poll(self) -> float | None:
        context = self._context
        try:
            for name in context.states.current():
                if context.partition_of(name) == self._partition and (rule := context.ledger(name, stored_rule)):
                    if rule.target and rule.target.kind in _BUILT_IN and name not in self._targets:
                        context.statuses.report(ConnectorStatus(rule=name, connector="target", kind="none"))
                    was_unfit = rule.source_failure is not None and rule.source_failure.error.startswith(_UNFIT)
                    if rule.source_failure and (name not in self._sources or (was_unfit and name in self._fitting)):
                        context.statuses.report(ConnectorStatus(rule=name, connector="source", kind="none"))
        except LedgerUnavailable:
            return 1
        return None

    def close(self) -> None:
        pass


class UnfitTemplate(Connector):
    """Stands in for the connectors of a rule whose template is missing or refuses its values, as a failing source."""

    pool = "checks"

    def __init__(self, rule: str, cause: str) -> None:
        self._status = ConnectorStatus(rule=rule, connector="source", error=status_error(_UNFIT + cause))

    def open(self, context: Context) -> None:
        self._context = context
        logger.error("rule %s: %s", self._status.rule, self._status.error)

    def poll(self) -> float:
        """Again and again, since the alert waits for a later report."""
        self._context.statuses.report(self._status)
        return _REPORT_AGAIN_S

    def close(self) -> None:
        pass
