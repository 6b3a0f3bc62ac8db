"""Read-only access to one rule's tables, and what else the views share."""

from ....schemas import record_outcomes
from ....tables.store import Store
from ....tables.table import Table, Transaction
from ..state import Observation, OpenStop, RecordTables, Rule
from ..withdrawals import describe_observation

_MAX_READ_BYTES = 4 * 1024 * 1024


class Missing(LookupError):
    """The message says what does not exist."""


class BadCursor(ValueError):
    pass


def existing_rule(rules: Table[tuple[str], Rule], name: str) -> Rule:
    rule = rules.get((name,))
    if rule is None or rule.refused_only:
        raise Missing(f"there is no rule {name!r}")
    return rule


class RuleSnapshot:
    """One rule's tables, in a transaction that is never committed."""

    def __init__(self, store: Store, name: str) -> None:
        self.txn = Transaction(store)
        self.tables = RecordTables(self.txn)
        self.rule = existing_rule(self.tables.rules, name)

    def is_full(self) -> bool:
        """The task cannot commit while a view reads, so this bounds its wait as well as the answer's size."""
        return self.txn.read_bytes >= _MAX_READ_BYTES

    def hold(self, stop_id: int) -> OpenStop:
        hold = self.rule.stops.get("breaker")
        if hold is None or hold.stop_id != stop_id:
            raise Missing(f"stop {stop_id} of the rule {self.rule.name!r} is not an open hold")
        return hold


def observed(seen: Observation) -> record_outcomes.Observation:
    return record_outcomes.Observation.model_validate(describe_observation(seen), strict=False)
