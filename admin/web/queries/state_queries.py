"""What only a partition's owner can answer. Each query states its own guard, which both workers apply."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from ....agents.notices import views as notice_views
from ....agents.notices.views import Inbox, NoticeView, RequestHistory
from ....agents.records import views
from ....agents.records.views import Record, RecordPage, RuleView, Selection, StopView
from ....schemas.fields import ClosedModel
from ....schemas.topics import Side
from ....streams.clock import wall_ms
from ....tables.store import Store
from ..access import Caller
from ..problems import invalid, not_found

T = TypeVar("T", bound=BaseModel)

MAX_PAGE = 2000

PageSize = Annotated[int, Field(ge=1, le=MAX_PAGE)]


class StateQuery(ClosedModel, Generic[T]):
    side: ClassVar[Side]
    result: ClassVar[type[BaseModel]]

    key: str
    """The rule or tenant."""

    @property
    def subject(self) -> str:
        return f"the {'rule' if self.side is Side.RECORDS else 'tenant'} {self.key!r}"

    def authorize(self, caller: Caller) -> None:
        if self.side is Side.RECORDS:
            caller.require_role("support")
        else:
            caller.require_tenant(self.key)

    def answer(self, store: Store, caller: Caller) -> T:
        try:
            return self.read(store, caller)
        except views.Missing as missing:
            raise not_found(str(missing)) from None
        except views.BadCursor as bad:
            raise invalid(str(bad)) from None

    @abstractmethod
    def read(self, store: Store, caller: Caller) -> T: ...


class RuleQuery(StateQuery[RuleView]):
    side, result = Side.RECORDS, RuleView
    ask: Literal["rule"] = "rule"

    def authorize(self, caller: Caller) -> None:
        caller.require_rule(self.key)

    def read(self, store: Store, caller: Caller) -> RuleView:
        view = views.rule(store, self.key, wall_ms())
        view.stops = [caller.shown(stop) for stop in view.stops]
        return view


class StopQuery(StateQuery[StopView]):
    side, result = Side.RECORDS, StopView
    ask: Literal["stop"] = "stop"
    stop_id: int

    def read(self, store: Store, caller: Caller) -> StopView:
        return views.stop(store, self.key, self.stop_id, wall_ms())


class RecordsQuery(StateQuery[RecordPage]):
    side, result = Side.RECORDS, RecordPage
    ask: Literal["records"] = "records"
    selection: Selection
    stop_id: int | None = None
    search: str
    cursor: str | None
    limit: PageSize

    def read(self, store: Store, caller: Caller) -> RecordPage:
        return views.records(
            store, self.key, self.selection, hold=self.stop_id, search=self.search, cursor=self.cursor, limit=self.limit
        )


class RecordQuery(StateQuery[Record]):
    side, result = Side.RECORDS, Record
    ask: Literal["record"] = "record"
    id: str

    def read(self, store: Store, caller: Caller) -> Record:
        return views.record(store, self.key, self.id)


class InboxQuery(StateQuery[Inbox]):
    side, result = Side.NOTICES, Inbox
    ask: Literal["inbox"] = "inbox"
    recipient: str
    cursor: int | None
    limit: PageSize

    def read(self, store: Store, caller: Caller) -> Inbox:
        return notice_views.inbox(store, self.key, self.recipient, after=self.cursor, limit=self.limit)


class NoticeQuery(StateQuery[NoticeView]):
    side, result = Side.NOTICES, NoticeView
    ask: Literal["notice"] = "notice"
    notice_id: str

    def read(self, store: Store, caller: Caller) -> NoticeView:
        if notice := notice_views.find_notice(store, self.key, self.notice_id):
            return notice
        raise not_found(f"{self.subject} has no notice {self.notice_id!r}")


class RequestQuery(StateQuery[RequestHistory]):
    side, result = Side.NOTICES, RequestHistory
    ask: Literal["request"] = "request"
    request_id: str
    cursor: str | None
    limit: PageSize

    def read(self, store: Store, caller: Caller) -> RequestHistory:
        if found := notice_views.request_history(store, self.key, self.request_id, after=self.cursor, limit=self.limit):
            return found
        raise not_found(f"{self.subject} has no request {self.request_id!r}: it never came, or closed over 30 days ago")


AnyStateQuery = Annotated[
    RuleQuery | StopQuery | RecordsQuery | RecordQuery | InboxQuery | NoticeQuery | RequestQuery,
    Field(discriminator="ask"),
]
