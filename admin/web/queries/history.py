"""What has happened to a rule: the `rule-outcomes` topic, as far back as its retention goes."""

from typing import Any

import msgspec

from ....schemas.codec import decode_outcome
from ....schemas.rule_outcomes import ListingAccepted
from ....schemas.topics import Topic, partition_for
from ....streams.bus import Bus
from ....streams.messages import Message
from ..access import Caller
from .models import HistoryPage, ListingPage
from .topics import read_backwards


class _Head(msgspec.Struct):
    type: str
    stop_id: int | None = None


_read_head = msgspec.json.Decoder(_Head).decode


class HistoryQueries:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def of_rule(self, caller: Caller, rule: str, cursor: str | None, limit: int = 50) -> HistoryPage:
        caller.require_support(rule)
        types = ("stop.opened", "stop.ended", "alert", "repair.waiting", "repair.finished")
        return HistoryPage(**self._page(types, rule, cursor, limit))

    def listings(self, caller: Caller, rule: str, cursor: str | None = None, limit: int = 50) -> ListingPage:
        caller.require_rule(rule)
        page = self._page(("listing.accepted", "listing.rejected"), rule, cursor, limit)
        accepted = [entry for entry in page["entries"] if isinstance(entry, ListingAccepted)]
        marked, cleared = sum(entry.marked for entry in accepted), sum(entry.cleared for entry in accepted)
        return ListingPage(**page, marked=marked, cleared=cleared, clear_rate=cleared / marked if marked else None)

    def of_stop(self, caller: Caller, rule: str, stop_id: int) -> list[Any]:
        """The stop's `stop.ended` and `stop.opened`, as far as they are recent enough to be found."""
        caller.require_support(rule)
        return list(self._page(("stop.opened", "stop.ended"), rule, None, 2, stop_id)["entries"])

    def _page(
        self, types: tuple[str, ...], rule: str, cursor: str | None, limit: int, stop_id: int | None = None
    ) -> dict[str, Any]:
        """The `entries` and `next` of a page of outcomes of these types."""
        topic, key = Topic.RULE_OUTCOMES, rule.encode()

        def wanted(message: Message) -> bool:
            if message.key != key:
                return False
            try:
                head = _read_head(message.value)
            except msgspec.DecodeError:
                return False
            return head.type in types and stop_id in (None, head.stop_id)

        partition = partition_for(rule, self._bus.partitions)
        messages, more = read_backwards(self._bus, topic, wanted, partition=partition, cursor=cursor, limit=limit)
        return {"entries": [decode_outcome(topic, message.value) for message in messages], "next": more}
