"""When a rule was last under a manual stop."""

from ...schemas.jsontext import loads
from ...schemas.times import parse_time, to_ms
from ...schemas.topics import Topic
from ..runtime.context import Context
from .payload import Record

# Debezium's clock stamps the records, and Holdback's the end of a stop.
_CLOCK_SKEW_MS = 60_000


class ManualStops:
    """A manual stop sends only a key's last change, so a `created` from one may be an update."""

    def __init__(self, context: Context, rule: str) -> None:
        self._context, self._rule = context, rule
        self._offset, self._until_ms = 0, float("-inf")

    def catch_up(self) -> None:
        if (end := self._context.end_offset(Topic.RULE_OUTCOMES, self._rule)) == self._offset:
            return
        for message in self._context.read(Topic.RULE_OUTCOMES, self._rule, self._offset):
            if b'"manual"' in message.value and (outcome := loads(message.value)).get("kind") == "manual":
                ended = outcome["type"] == "stop.ended"
                self._until_ms = to_ms(parse_time(outcome["at"])) + _CLOCK_SKEW_MS if ended else float("inf")
        self._offset = end

    def may_have_deferred(self, record: Record) -> bool:
        return record.time_ms <= self._until_ms
