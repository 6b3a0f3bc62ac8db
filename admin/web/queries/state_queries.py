"""Queries of a partition's state store, which only its owner can answer. Both workers call `authorize`.

A query's fields are the body that is forwarded, so workers of other versions must be able to read them.
"""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel, Field, TypeAdapter

from ....agents.notices import views as notice_views
from ....agents.notices.views.models import (
    DeliveryTotals,
    Inbox,
    NoticeView,
    RecipientRequests,
    RequestHistory,
    RequestRecipients,
    TakeBackPlan,
    Uncounted,
)
from ....agents.records import views
from ....agents.records.commands import Refusal
from ....agents.records.views import CommandView, Record, RecordPage, RuleView, Selection, StopView
from ....agents.records.views.preview import Preview, preview
from ....schemas.codec import decode
from ....schemas.commands import Command
from ....schemas.fields import ClosedModel, Model, Time
from ....schemas.times import from_ms
from ....schemas.topics import Side, Topic, partition_for
from ....streams.clock import wall_ms
from ....streams.runtime import Runtime, TaskFailure
from ....streams.unknown_fields import OTHER, recently_seen
from ....tables.store import Store
from ..access import Caller
from ..problems import not_found, refused

T = TypeVar("T", bound=BaseModel)

MAX_PAGE = 2000

PageSize = Annotated[int, Field(ge=1, le=MAX_PAGE)]


class StateQuery(ClosedModel, Generic[T]):
    side: ClassVar[Side] = Side.RECORDS

    key: str
    """The rule or tenant."""

    @property
    def subject(self) -> str:
        return f"the {'rule' if self.side is Side.RECORDS else 'tenant'} {self.key!r}"

    def task(self, partitions: int) -> tuple[Side, int]:
        return self.side, partition_for(self.key, partitions)

    def authorize(self, caller: Caller) -> None:
        caller.require_support(self.key)

    def answer(self, runtime: Runtime, caller: Caller) -> T:
        return runtime.query(*self.task(runtime.bus.partitions), lambda store: self.read(store, caller))

    @abstractmethod
    def read(self, store: Store, caller: Caller) -> T:
        """Each subclass's return annotation is also the model into which a forwarded answer is parsed."""


class _TenantQuery(StateQuery[T], Generic[T]):
    side = Side.NOTICES

    def authorize(self, caller: Caller) -> None:
        caller.require_tenant(self.key)


class _PartitionQuery(StateQuery[T], Generic[T]):
    """It names a task by its side and partition, and has no `key`."""

    key: str = ""
    of: Side
    partition: int

    @property
    def subject(self) -> str:
        return f"task {self.of}-{self.partition}"

    def task(self, partitions: int) -> tuple[Side, int]:
        if not 0 <= self.partition < partitions:
            raise not_found(f"there is no partition {self.partition}: they are 0 to {partitions - 1}")
        return self.of, self.partition


class RuleQuery(StateQuery[RuleView]):
    ask: Literal["rule"] = "rule"

    def authorize(self, caller: Caller) -> None:
        caller.require_rule(self.key)

    def read(self, store: Store, caller: Caller) -> RuleView:
        view = views.rule(store, self.key, wall_ms())
        view.stops = [caller.shown(stop) for stop in view.stops]
        if view.expectation is not None and not caller.is_support:
            view.expectation = view.expectation.model_copy(update={"note": None})
        view.warnings = list(map(caller.shown_warning, view.warnings))
        view.target, view.source = caller.shown_target(view.target), caller.shown_source(view.source)
        return view


class StopQuery(StateQuery[StopView]):
    ask: Literal["stop"] = "stop"
    stop_id: int

    def read(self, store: Store, caller: Caller) -> StopView:
        return views.stop(store, self.key, self.stop_id, wall_ms())


class CommandQuery(StateQuery[CommandView]):
    ask: Literal["command"] = "command"
    command_id: str

    def read(self, store: Store, caller: Caller) -> CommandView:
        return views.command(store, self.key, self.command_id)


class PreviewQuery(StateQuery[Preview]):
    ask: Literal["preview"] = "preview"
    command: str
    """As JSON."""
    cursor: str | None = None

    def read(self, store: Store, caller: Caller) -> Preview:
        command = decode(self.command.encode(), Topic.COMMANDS)
        assert isinstance(command, Command)
        caller.require_support(command.rule)
        try:
            return preview(store, command, wall_ms(), self.cursor)
        except Refusal as refusal:
            raise refused(refusal.reason, str(refusal)) from None


class RecordsQuery(StateQuery[RecordPage]):
    ask: Literal["records"] = "records"
    selection: Selection
    stop_id: int | None = None
    search: str = ""
    cursor: str | None = None
    limit: PageSize = 50

    def read(self, store: Store, caller: Caller) -> RecordPage:
        return views.records(
            store, self.key, self.selection, hold=self.stop_id, search=self.search, cursor=self.cursor, limit=self.limit
        )


class RecordQuery(StateQuery[Record]):
    ask: Literal["record"] = "record"
    id: str

    def read(self, store: Store, caller: Caller) -> Record:
        return views.record(store, self.key, self.id)


class InboxQuery(_TenantQuery[Inbox]):
    ask: Literal["inbox"] = "inbox"
    recipient: str
    cursor: int | None = None
    limit: PageSize = 50

    def read(self, store: Store, caller: Caller) -> Inbox:
        return notice_views.inbox(store, self.key, self.recipient, after=self.cursor, limit=self.limit)


class NoticeQuery(_TenantQuery[NoticeView]):
    ask: Literal["notice"] = "notice"
    notice_id: str

    def read(self, store: Store, caller: Caller) -> NoticeView:
        if notice := notice_views.find_notice(store, self.key, self.notice_id):
            return notice
        raise not_found(f"{self.subject} has no notice {self.notice_id!r}")


class RecipientQuery(_TenantQuery[RecipientRequests]):
    ask: Literal["recipient"] = "recipient"
    recipient: str
    senders: list[str] | None
    cursor: int | None = None
    limit: PageSize = 50

    def read(self, store: Store, caller: Caller) -> RecipientRequests:
        return notice_views.recipient_requests(
            store, self.key, self.recipient, wall_ms(), self.senders, after=self.cursor, limit=self.limit
        )


class _RequestQuery(_TenantQuery[T], Generic[T]):
    request_id: str

    def _found(self, view: T | None) -> T:
        if view is None:
            causes = "it has not arrived, was rejected, or closed over 30 days ago"
            raise not_found(f"{self.subject} has no request {self.request_id!r}: {causes}")
        return view


class RequestQuery(_RequestQuery[RequestHistory]):
    ask: Literal["request"] = "request"
    cursor: str | None = None
    limit: PageSize = 50

    def read(self, store: Store, caller: Caller) -> RequestHistory:
        return self._found(
            notice_views.request_history(store, self.key, self.request_id, after=self.cursor, limit=self.limit)
        )


class RequestRecipientsQuery(_RequestQuery[RequestRecipients]):
    ask: Literal["request_recipients"] = "request_recipients"
    senders: list[str] | None
    search: str = ""
    cursor: str | None = None
    limit: PageSize = 50

    def read(self, store: Store, caller: Caller) -> RequestRecipients:
        about = store, self.key, self.request_id, wall_ms(), self.senders
        return self._found(
            notice_views.request_recipients(*about, search=self.search, after=self.cursor, limit=self.limit)
        )


class TakeBackQuery(_RequestQuery[TakeBackPlan]):
    ask: Literal["take_back"] = "take_back"
    recipients: list[str] | None

    def read(self, store: Store, caller: Caller) -> TakeBackPlan:
        return self._found(notice_views.take_back_plan(store, self.key, self.request_id, wall_ms(), self.recipients))


class DeliveryTotalsQuery(_RequestQuery[DeliveryTotals]):
    ask: Literal["delivery_totals"] = "delivery_totals"
    uncounted: Uncounted
    senders: list[str] | None = None
    only_left: bool = False
    chosen: list[str] | None = None

    def read(self, store: Store, caller: Caller) -> DeliveryTotals:
        about = store, self.key, self.request_id, wall_ms(), self.senders, self.uncounted
        return self._found(notice_views.delivery_totals(*about, only_left=self.only_left, chosen=self.chosen))


class UnknownField(Model):
    side: Side
    producer: str | None
    """The rule or tenant. Null for those past the limit."""
    type: str | None
    field: str | None
    """With `type`, null for those past the limit."""
    events: int
    first_at: Time
    last_at: Time


class UnknownFields(Model):
    fields: list[UnknownField]


class UnknownFieldsQuery(_PartitionQuery[UnknownFields]):
    ask: Literal["unknown_fields"] = "unknown_fields"

    def authorize(self, caller: Caller) -> None:
        """Anyone may ask, and `read` gives only what they may see."""

    def read(self, store: Store, caller: Caller) -> UnknownFields:
        sees = caller.sees_rule if self.of is Side.RECORDS else caller.sees_tenant
        fields = [
            UnknownField(
                side=self.of,
                producer=producer or None,
                type=kind or None,
                field=None if kind == OTHER else name,
                events=seen.events,
                first_at=from_ms(seen.first_ms),
                last_at=from_ms(seen.last_ms),
            )
            for (producer, kind, name), seen in recently_seen(store, wall_ms())
            if sees(producer)
        ]
        return UnknownFields(fields=fields)


class TaskHealth(Model):
    failure: TaskFailure | None = None


class TaskQuery(_PartitionQuery[TaskHealth]):
    """Unlike the others, it is answered while the task is failing."""

    ask: Literal["task"] = "task"

    def authorize(self, caller: Caller) -> None:
        caller.require_role("support")
        # An exception's text could quote anything on the partition.
        caller.require_everything()

    def answer(self, runtime: Runtime, caller: Caller) -> TaskHealth:
        for status in runtime.statuses():
            is_it = (status.side, status.partition) == (self.of, self.partition) and status.phase != "standby"
            if is_it and status.failure:
                return TaskHealth(failure=status.failure)
        return super().answer(runtime, caller)

    def read(self, store: Store, caller: Caller) -> TaskHealth:
        return TaskHealth()


_AnyQuery = Annotated[
    RuleQuery
    | StopQuery
    | CommandQuery
    | PreviewQuery
    | RecordsQuery
    | RecordQuery
    | InboxQuery
    | NoticeQuery
    | RecipientQuery
    | RequestQuery
    | RequestRecipientsQuery
    | TakeBackQuery
    | DeliveryTotalsQuery
    | UnknownFieldsQuery
    | TaskQuery,
    Field(discriminator="ask"),
]
read_query = TypeAdapter[StateQuery[Any]](_AnyQuery).validate_json
