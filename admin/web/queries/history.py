"""What has happened: the `rule-outcomes` and `rejected` topics, as far back as their retention goes."""

from typing import Any

import msgspec

from ....schemas.codec import decode_outcome
from ....schemas.rule_outcomes import ListingAccepted
from ....schemas.topics import Topic, partition_for
from ....streams.bus import Bus
from ....streams.messages import Message
from .models import AuditPage, HistoryPage, ListingPage, RejectedPage
from .topics import read_backwards


class _Head(msgspec.Struct):
    type: str
    stop_id: int | None = None
    repeated: bool = False


_read_head = msgspec.json.Decoder(_Head).decode


def audit(bus: Bus, rule: str | None, cursor: str | None, limit: int) -> AuditPage:
    entries, more = _outcomes(bus, Topic.RULE_OUTCOMES, ("applied", "refused"), rule, cursor, limit)
    return AuditPage(entries=entries, next=more)


def rejected(bus: Bus, cursor: str | None, limit: int) -> RejectedPage:
    entries, more = _outcomes(bus, Topic.REJECTED, ("rejected",), None, cursor, limit)
    return RejectedPage(entries=entries, next=more)


def rule_history(bus: Bus, rule: str, cursor: str | None, limit: int) -> HistoryPage:
    types = ("stop.opened", "stop.ended", "alert", "repair.waiting", "repair.finished")
    entries, more = _outcomes(bus, Topic.RULE_OUTCOMES, types, rule, cursor, limit)
    return HistoryPage(entries=entries, next=more)


def listings(bus: Bus, rule: str, cursor: str | None, limit: int) -> ListingPage:
    entries, more = _outcomes(bus, Topic.RULE_OUTCOMES, ("listing.accepted", "listing.rejected"), rule, cursor, limit)
    accepted = [entry for entry in entries if isinstance(entry, ListingAccepted)]
    marked, cleared = sum(entry.marked for entry in accepted), sum(entry.cleared for entry in accepted)
    rate = cleared / marked if marked else None
    return ListingPage(entries=entries, next=more, marked=marked, cleared=cleared, clear_rate=rate)


def stop_outcomes(bus: Bus, rule: str, stop_id: int) -> list[Any]:
    """Its `stop.ended` and its `stop.opened`, as far as they are recent enough to be found."""
    return _outcomes(bus, Topic.RULE_OUTCOMES, ("stop.opened", "stop.ended"), rule, None, 2, stop_id)[0]


def _outcomes(
    bus: Bus,
    topic: Topic,
    types: tuple[str, ...],
    rule: str | None,
    cursor: str | None,
    limit: int,
    stop_id: int | None = None,
) -> tuple[list[Any], str | None]:
    key = None if rule is None else rule.encode()

    def wanted(message: Message) -> bool:
        if key is not None and message.key != key:
            return False
        try:
            head = _read_head(message.value)
        except msgspec.DecodeError:
            return False
        return head.type in types and not head.repeated and stop_id in (None, head.stop_id)

    partition = None if rule is None else partition_for(rule, bus.partitions)
    messages, more = read_backwards(bus, topic, wanted, partition=partition, cursor=cursor, limit=limit)
    return [decode_outcome(topic, message.value) for message in messages], more
