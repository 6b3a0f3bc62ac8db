"""The audit trail: commands' answers and what was done to tenants' notices, from the `rule-outcomes` topic."""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import msgspec

from ....schemas.codec import decode
from ....schemas.commands import Command
from ....schemas.jsontext import loads_outcome
from ....schemas.rejections import InputError
from ....schemas.rule_outcomes import Answer, Consequence
from ....schemas.times import format_time, parse_time, to_ms
from ....schemas.topics import Topic, partition_for
from ....streams.bus import Bus
from ....streams.messages import Message
from ..access import Caller
from ..problems import invalid, not_found
from .models import AppliedEntry, AuditDetail, AuditEntry, AuditPage, RefusedEntry, TaskEntry, TenantEntry
from .topics import Period, read_backwards, read_between, read_one, reference

_ENTRIES: dict[str, type[AuditEntry]] = {
    "applied": AppliedEntry,
    "refused": RefusedEntry,
    "tenant.action": TenantEntry,
    "task.action": TaskEntry,
}
_EXACT_FILTERS = ("rule", "tenant", "actor", "action", "command_id")
_RESULT_WITHIN = 40_000
"""Offsets. While a command's long work lasts, the other rules' outcomes come between its answer and its result."""

_Results = dict[tuple[str | None, int], bytes]
"""By rule and the `seq` of the answer."""


@dataclass
class AuditFilter:
    """An empty field lets everything through."""

    rule: str = ""
    tenant: str = ""
    actor: str = ""
    action: str = ""
    command_id: str = ""
    since: str = ""
    until: str = ""

    def period(self) -> Period:
        since_ms = read_moment("since", self.since) if self.since else 0
        until_ms = read_moment("until", self.until, end_of_day=True) if self.until else math.inf
        if since_ms > until_ms:
            raise invalid("until: must not be before the start")
        return Period(since_ms, until_ms)


class _Head(msgspec.Struct):
    type: str
    rule: str | None = None
    tenant: str | None = None
    actor: str | None = None
    action: str | None = None
    command_id: str | None = None
    repeated: bool = False
    answer_seq: int = 0


_read_head = msgspec.json.Decoder(_Head).decode


class AuditQueries:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def page(self, caller: Caller, only: AuditFilter, cursor: str | None = None, limit: int = 50) -> AuditPage:
        caller.require_role("support")
        exact = {name: value for name in _EXACT_FILTERS if (value := getattr(only, name))}
        results: _Results = {}

        def wanted(message: Message) -> bool:
            _note_result(message, results)
            head = _head(message)
            if head is None or not caller.covers(head.rule, head.tenant):
                return False
            return all(getattr(head, name) == value for name, value in exact.items())

        partition = partition_for(only.rule, self._bus.partitions) if only.rule else None
        messages, more = read_backwards(
            self._bus,
            Topic.RULE_OUTCOMES,
            wanted,
            partition=partition,
            cursor=cursor,
            limit=limit,
            period=only.period(),
        )
        return AuditPage(entries=self._with_results(messages, results), next=more)

    def detail(self, caller: Caller, ref: str) -> AuditDetail:
        """An answer quotes only the start of each list, so the rest comes from the command itself."""
        caller.require_role("support")
        message = read_one(self._bus, Topic.RULE_OUTCOMES, ref)
        if (head := _head(message)) is None or not caller.covers(head.rule, head.tenant):
            raise not_found(f"the audit trail has no entry {ref!r}")
        (entry,) = self._with_results([message], {})
        if isinstance(entry, TenantEntry | TaskEntry) or not entry.has_cut_list:
            return AuditDetail(entry=entry, whole=True)
        lists = self._lists_of(entry)
        entry.details |= lists or {}
        return AuditDetail(entry=entry, whole=lists is not None)

    def _with_results(self, messages: list[Message], results: _Results) -> list[AuditEntry]:
        """`results` has those that were read on the way. Any other is looked for after its answer."""
        entries = list(map(_entry, messages))
        for entry, message in zip(entries, messages, strict=True):
            if isinstance(entry, AppliedEntry) and entry.result_follows:
                if (entry.rule, entry.seq) not in results:
                    self._find_result(entry, message, results)
                if found := results.get((entry.rule, entry.seq)):
                    entry.result = Consequence.model_validate_json(found)
        return entries

    def _find_result(self, entry: AppliedEntry, message: Message, results: _Results) -> None:
        end = self._bus.watermark_offsets(Topic.RULE_OUTCOMES)[message.partition][1]
        window = {message.partition: (message.offset + 1, min(end, message.offset + _RESULT_WITHIN))}
        for later in read_between(self._bus, Topic.RULE_OUTCOMES, window):
            _note_result(later, results)
            if (entry.rule, entry.seq) in results:
                return

    def _lists_of(self, answer: Answer) -> dict[str, Any] | None:
        quoted = {name: items for name, items in answer.details.items() if isinstance(items, list)}
        sender = answer.rule, answer.action, answer.actor, answer.command_id

        def lists(message: Message) -> dict[str, Any] | None:
            try:
                command = decode(message.value, Topic.COMMANDS)
            except InputError:
                return None
            assert isinstance(command, Command)
            if (command.rule, command.type, command.actor, command.command_id) != sender:
                return None
            whole = command.model_dump(include=set(quoted))
            return whole if all((whole[name] or [])[: len(items)] == items for name, items in quoted.items()) else None

        issued_ms = to_ms(answer.issued_at)
        found, _ = read_backwards(
            self._bus,
            Topic.COMMANDS,
            lambda message: lists(message) is not None,
            partition=partition_for(answer.rule, self._bus.partitions),
            cursor=None,
            limit=1,
            period=Period(issued_ms, issued_ms),
        )
        return lists(found[0]) if found else None


def read_moment(name: str, text: str, *, end_of_day: bool = False) -> int:
    """An RFC 3339 time, or a date, which stands for the start or the end of that day in UTC."""
    try:
        if len(text) != len("2026-01-31"):
            return to_ms(parse_time(text))
        start_ms = to_ms(datetime.combine(date.fromisoformat(text), time(), UTC))
    except (ValueError, OverflowError):
        raise invalid(f"{name}: must be a date such as 2026-01-31, or a time such as 2026-01-31T09:30:00Z") from None
    return start_ms + to_ms(timedelta(days=1)) - 1 if end_of_day else start_ms


def _note_result(message: Message, results: _Results) -> None:
    with suppress(msgspec.DecodeError):
        if b'"answer_seq"' in message.value and (head := _read_head(message.value)).type == "result":
            results[head.rule, head.answer_seq] = message.value


def _head(message: Message) -> _Head | None:
    """None unless the message belongs in the audit trail."""
    try:
        head = _read_head(message.value)
    except msgspec.DecodeError:
        return None
    return head if head.type in _ENTRIES and not head.repeated else None


def _entry(message: Message) -> AuditEntry:
    fields = loads_outcome(message.value) | {"ref": reference(message), "logged_at": format_time(message.time_ms)}
    return _ENTRIES[fields["type"]].model_validate(fields, strict=False, extra="ignore")
