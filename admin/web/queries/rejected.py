"""Input that could not be used: on the topics, in the outbox, and over HTTP."""

import threading
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from ....client.outbox.table import OutboxError
from ....connectors.outbox.config import OutboxConfig
from ....schemas.jsontext import loads
from ....schemas.topics import INPUTS, Topic
from ....streams.bus import Bus
from ....streams.messages import Message
from ..access import Caller
from ..problems import Problem, not_found
from .models import HttpRefusals, RefusedSender, RejectedEntry, RejectedPage, SetAsidePage, SetAsideRow
from .topics import read_backwards, read_one, reference


class Owner(NamedTuple):
    rule: str | None = None
    tenant: str | None = None

    def covers(self, other: "Owner") -> bool:
        """As a filter, in which None stands for any."""
        return self.rule in (None, other.rule) and self.tenant in (None, other.tenant)


class _Names(msgspec.Struct):
    rule: object = None
    tenant: object = None


class _Head(msgspec.Struct):
    reason: str
    input: str
    topic: str | None = None


_read_names = msgspec.json.Decoder(_Names).decode
_read_head = msgspec.json.Decoder(_Head).decode


class HttpTally:
    """What this process has refused at `/v1/events`. It is on no topic, since a refused request appends nothing."""

    def __init__(self) -> None:
        self._since, self._lock = datetime.now(UTC), threading.Lock()
        self._senders: dict[str, RefusedSender] = {}

    def add(self, caller: Caller, events: int, message: str) -> None:
        with self._lock:
            before = self._senders.pop(caller.name, None)
            self._senders[caller.name] = RefusedSender(
                token=caller.name,
                requests=1 + (before.requests if before else 0),
                events=events + (before.events if before else 0),
                last_at=datetime.now(UTC),
                last_message=message,
            )

    def read(self, caller: Caller) -> HttpRefusals:
        """A message can name any rule, so a scoped token sees only its own."""
        with self._lock:
            senders = [
                one for one in reversed(self._senders.values()) if caller.sees_everything or one.token == caller.name
            ]
        return HttpRefusals(since=self._since, events=sum(sender.events for sender in senders), senders=senders)


class RejectedQueries:
    def __init__(self, bus: Bus, outbox: OutboxConfig | None = None) -> None:
        self._bus, self._outbox = bus, outbox
        self.over_http = HttpTally()

    def page(self, caller: Caller, only: Owner, cursor: str | None, limit: int) -> RejectedPage:
        """The first page also has the outbox's rows and the count for HTTP."""
        caller.require_role("support")

        def wanted(message: Message) -> bool:
            return (owner := _owner(message)) is not None and only.covers(owner) and caller.covers(*owner)

        messages, more = read_backwards(self._bus, Topic.REJECTED, wanted, partition=None, cursor=cursor, limit=limit)
        page = RejectedPage(entries=list(map(_entry, messages)), next=more)
        if cursor is None:
            page.outbox, page.http = self._set_aside(caller, only, limit), self.over_http.read(caller)
        return page

    def whole(self, caller: Caller, ref: str) -> RejectedEntry:
        """A rejection quotes only the start of a large event, so the rest comes from the topic that it was sent to."""
        caller.require_role("support")
        message = read_one(self._bus, Topic.REJECTED, ref)
        if (owner := _owner(message)) is None or not caller.covers(*owner):
            raise not_found(f"message {ref!r} of the rejected topic is not a rejection that this token covers")
        entry = _entry(message)
        if entry.truncated and entry.topic in INPUTS:
            with suppress(Problem):
                sent = read_one(self._bus, Topic(entry.topic), f"{entry.partition}-{entry.offset}").value
                entry.input, entry.input_base64, entry.truncated = sent.decode(errors="replace"), None, False
        return entry

    def _set_aside(self, caller: Caller, only: Owner, limit: int) -> SetAsidePage | None:
        if (config := self._outbox) is None:
            return None
        # SQLAlchemy is slow to load, and most workers have no outbox.
        from ....connectors.outbox import database, rows

        try:
            with (
                database.opened(config.url.get_secret_value(), config.folder) as engine,
                engine.connect() as connection,
            ):
                total, newest = rows.newest_set_aside(connection, database.existing_table(engine, config.table))
        except OutboxError as error:
            return SetAsidePage(rows=[], total=None, examined=0, error=str(error))
        found = []
        for row, event in newest:
            text = None if event is None else event.decode(errors="replace")
            if only.covers(owner := _named_in(text or "")) and caller.covers(*owner):
                found.append(SetAsideRow(**row._asdict(), **owner._asdict(), input=text))
        if not caller.sees_everything:
            return SetAsidePage(rows=found[:limit], total=len(found), examined=len(found))
        return SetAsidePage(rows=found[:limit], total=total, examined=len(newest))


def _named_in(event: str) -> Owner:
    try:
        names = _read_names(event)
    except (msgspec.DecodeError, RecursionError):
        return Owner()
    return Owner(*(name if isinstance(name, str) and name else None for name in (names.rule, names.tenant)))


def _owner(message: Message) -> Owner | None:
    """What the input names, or else its key. None if the message is not a rejection."""
    try:
        head = _read_head(message.value)
    except msgspec.DecodeError:
        return None
    key = message.key.decode(errors="replace") if message.key else None
    # The input of a Debezium gate is not an event, and its fields are a table's.
    named = _named_in(head.input) if head.topic in INPUTS else Owner()
    return Owner(tenant=named.tenant or key) if head.topic == Topic.NOTICES else Owner(rule=named.rule or key)


def _entry(message: Message) -> RejectedEntry:
    fields = loads(message.value) | (_owner(message) or Owner())._asdict() | {"ref": reference(message)}
    return RejectedEntry.model_validate(fields, strict=False, extra="ignore")
