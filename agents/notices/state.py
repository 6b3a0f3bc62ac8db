"""What the notices side stores. The order of each class's fields is part of the state format."""

from collections.abc import Iterator
from typing import Final, Literal, TypeVar, get_args

from msgspec import Raw

from ...schemas.jsontext import NULL
from ...tables.table import Stored, Table, Transaction
from ...tables.timers import TimerKey
from . import ids
from .transitions import DELIVERY, REQUEST, DeliveryState, DeliveryTrigger, RequestState, RequestTrigger

T = TypeVar("T")

HISTORY_MS: Final = 30 * 86_400_000
AUDIENCE_CHUNK: Final = 100
ERROR_CHARS: Final = 1000

NOTE_CHARS: Final = 200
"""Of a cancellation's note, where each recipient has a copy."""

PartialKind = Literal["some_of_request", "some_of_key"]
"""The tombstone of a cancellation that names recipients. Each of them has a row in `barred`."""
TombstoneKind = Literal["request_id", "supersede_key", "redaction"] | PartialKind
RecallState = Literal["failed", "pending", "requested", "done"]
Addressee = tuple[str, dict[str, str]]
"""A recipient, and an address for each channel."""


def descending(number: int) -> int:
    """A key part under which larger numbers sort first. It is its own inverse."""
    return 2**63 - 1 - number


def in_chunks(items: list[T]) -> Iterator[tuple[int, list[T]]]:
    return enumerate(items[first : first + AUDIENCE_CHUNK] for first in range(0, len(items), AUDIENCE_CHUNK))


class Wording(Stored):
    title: str | None = None
    body: str | None = None
    data: Raw = NULL


class Request(Stored, omit_defaults=True):
    id: str
    definition: str
    recipients: int
    channels: list[str]
    arrived_ms: int
    dispatch_ms: int
    send_ms: int
    expires_ms: int
    fold_key: str | None
    supersede_key: str | None
    occurred_us: int | None
    """Microseconds, because a producer can make two events within a millisecond."""
    state: RequestState = "new"
    trigger: RequestTrigger = "accept"
    """What caused its last transition."""
    rank: int = 0
    """The tenant's `seq` when it was dispatched, which orders the contributors of any notice."""
    told: int = 0
    shares: int = 0
    timer: TimerKey | None = None
    """For whichever comes next of dispatch, settlement and the end of its history."""
    send_timer: TimerKey | None = None
    closed_ms: int | None = None
    superseded_by: str | None = None
    note: str | None = None
    redacted: bool = False
    lapsed: bool = False
    """Its history has ended. It stays only while a notice bears its id or may show its wording."""
    number: int = 0
    """The tenant's `seq` when it arrived. 0 if that was before `mentions` were kept."""
    unless_read: bool = False
    removed: int = 0
    """How many recipients it was taken back from, while it stayed open for the others."""
    skipped: int = 0
    """How many of those its dispatch has passed over."""
    tombstoned_ms: int | None = None
    """When the cancellation that overtook it had arrived."""

    @property
    def position(self) -> int:
        """Its place in a recipient's `mentions`."""
        return self.number or self.rank

    @property
    def open(self) -> bool:
        return self.state in ("accepted", "dispatched")

    @property
    def expiry_key(self) -> tuple[int, int]:
        return descending(self.expires_ms), self.rank

    def transition(self, trigger: RequestTrigger) -> None:
        self.state, self.trigger = REQUEST[self.state, trigger], trigger


class Notice(Stored):
    origin: str
    """The request that first showed it, and gave it its id, definition, fold key and channels."""
    recipient: str
    to: dict[str, str]
    number: int
    """The `seq` of its `notice.shown`."""
    shown_ms: int
    owner: str
    last_expiry: tuple[int, int] | None
    """The `expiry_key` of the open contributor whose ttl ends last, or None once none is open."""
    count: int = 1
    read: bool = False
    withdrawn: bool = False
    anchor: str | None = None
    """Of its settled contributors, the first to have joined. That one can never leave, so no later one can own it."""
    closer: str | None = None
    """The last contributor to close. The notice is dropped with that request's history."""

    @property
    def id(self) -> str:
        return ids.notice_id(self.origin, self.recipient)

    @property
    def counts_as_unread(self) -> bool:
        return not (self.read or self.withdrawn)

    def is_current(self, now_ms: int) -> bool:
        """Whether it has an open contributor whose ttl has not ended."""
        return self.last_expiry is not None and now_ms < descending(self.last_expiry[0])


class Recall(Stored):
    state: RecallState
    changed_ms: int
    error: str | None = None


class Send(Stored, omit_defaults=True):
    attempt: int
    handle: str | None
    recall: Recall | None = None
    """What a sender last reported of its recall."""
    reported_ms: int | None = None
    owner: str | None = None
    """For a notice that folds, the request whose wording it showed when this was reported."""


class Delivery(Stored, omit_defaults=True):
    notice_id: str
    channel: str
    state: DeliveryState = "new"
    changed_ms: int = 0
    attempt: int = 0
    """The attempt that it was last queued for."""
    granted: int = 0
    """The last attempt that was granted."""
    reported: int = 0
    """The last attempt whose failure a sender reported."""
    timer: TimerKey | None = None
    error: str | None = None
    sends: list[Send] = []
    """More than one only if a result came so late that another attempt had been granted."""
    unconfirmed: list[int] = []
    """Failed attempts that may have gone out: their sender said so, or had not reported by the next grant."""
    blind_recall: Recall | None = None
    """The recall that was asked for with no handle, because the delivery may have been sent."""
    cancelled_by_read: bool = False

    @property
    def id(self) -> str:
        return ids.delivery_id(self.notice_id, self.channel)

    @property
    def doubtful(self) -> list[int]:
        """The attempts that have ended and may have gone out, though they were not reported as sent."""
        silent = [self.granted] if self.granted > self.reported and self.state != "granted" else []
        sent = [send.attempt for send in self.sends]
        return [attempt for attempt in (*self.unconfirmed, *silent) if attempt not in sent]

    @property
    def recall(self) -> Recall | None:
        """Of the recalls of its messages, the one that is furthest from done."""
        if self.state != "recalled":
            return self.blind_recall
        recalls = [send.recall or Recall("requested", self.changed_ms) for send in self.sends]
        return min(recalls, key=lambda recall: get_args(RecallState).index(recall.state))

    def transition(self, trigger: DeliveryTrigger, now_ms: int) -> None:
        self.state, self.changed_ms = DELIVERY[self.state, trigger], now_ms


class Tombstone(Stored):
    at_ms: int
    timer: TimerKey
    occurred_us: int | None = None
    note: str | None = None
    first_ms: int | None = None
    """When the cancellation that it stands for arrived, if a repeat has since moved `at_ms`."""

    @property
    def arrived_ms(self) -> int:
        return self.at_ms if self.first_ms is None else self.first_ms


class Bar(Stored, omit_defaults=True):
    """A cancellation that named a recipient."""

    arrived_ms: int
    occurred_us: int | None = None
    note: str | None = None


class Removal(Stored, omit_defaults=True):
    """A request was taken back from one recipient."""

    cancelled_ms: int
    """When the cancellation arrived, which may be before the request did."""
    note: str | None = None
    overtook: bool = False
    notice_id: str | None = None
    """The notice that the request had shown or joined. It may since have been dropped."""


class NoticeTables:
    """Every key begins with the tenant."""

    def __init__(self, txn: Transaction) -> None:
        by_id, by_pair, numbered = (str, str), (str, str, str), (str, str, int)
        self.seqs: Table[tuple[str], int] = Table(txn, b"T", (str,), int)
        self.requests: Table[tuple[str, str], Request] = Table(txn, b"q", by_id, Request)
        self.wordings: Table[tuple[str, str], Wording] = Table(txn, b"w", by_id, Wording)
        """By request id. Nothing else holds a title, body or data, so deleting the row is the whole redaction."""
        self.audiences: Table[tuple[str, str, int], list[Addressee]] = Table(txn, b"a", numbered, list[Addressee])
        """The recipients of a request that has not been dispatched, in numbered chunks. Closing erases addresses."""
        self.mentions: Table[tuple[str, str, int], str] = Table(txn, b"m", numbered, str)
        """Request ids, by recipient and then descending `position`.

        A request that showed its own notice at once, as most do, needs none: `inboxes` leads to it.
        """
        self.removals: Table[tuple[str, str, str], Removal] = Table(txn, b"r", by_pair, Removal)
        """By request id and then recipient."""
        self.cancelling: Table[tuple[str, int], list[str]] = Table(txn, b"g", (str, int), list[str])
        """The recipients of the cancellation that is being worked through, in numbered chunks."""
        self.open_requests: Table[tuple[str, str, str], bool] = Table(txn, b"o", by_pair, bool)
        """By definition and then request id."""
        self.latest: Table[tuple[str, str], str] = Table(txn, b"l", by_id, str)
        """For each supersede key, the request that occurred last. No other under that key is open."""
        self.tombstones: Table[tuple[str, str, str], Tombstone] = Table(txn, b"t", by_pair, Tombstone)
        """By kind and then the thing named."""
        self.barred: Table[tuple[str, str, str, str], Bar] = Table(txn, b"b", (str, str, str, str), Bar)
        """By the key of a tombstone of a `PartialKind`, and then recipient."""
        self.shares: Table[tuple[str, str, str], str] = Table(txn, b"s", by_pair, str)
        """By request id and then recipient: the id of the notice that the request showed or joined."""
        self.notices: Table[tuple[str, str], Notice] = Table(txn, b"n", by_id, Notice)
        self.inboxes: Table[tuple[str, str, int], str] = Table(txn, b"i", numbered, str)
        """Notice ids, by recipient and then descending number."""
        self.unread: Table[tuple[str, str], int] = Table(txn, b"u", by_id, int)
        """By recipient. A total of 0 has no row."""
        self.folds: Table[tuple[str, str, str, str], str] = Table(txn, b"f", (str, str, str, str), str)
        """By recipient, definition and fold key: the newest such notice, the only one that can still be joined."""
        self.contributors: Table[tuple[str, int, int], str] = Table(txn, b"c", (str, int, int), str)
        """By notice number and then rank, for notices that fold: the open contributors and the anchor."""
        self.expiries: Table[tuple[str, int, int, int], bool] = Table(txn, b"e", (str, int, int, int), bool)
        """By notice number and then `expiry_key`, for notices that fold: the open contributors."""
        self.deliveries: Table[tuple[str, str], Delivery] = Table(txn, b"d", by_id, Delivery)

    def wording(self, tenant: str, request_id: str) -> Wording:
        return self.wordings.get((tenant, request_id)) or Wording()

    def content(self, tenant: str, notice: Notice) -> dict[str, object]:
        """What a notice shows at this moment."""
        wording = self.wording(tenant, notice.owner)
        return {
            "definition": self.requests[tenant, notice.origin].definition,
            "owner": notice.owner,
            "count": notice.count,
            "title": wording.title,
            "body": wording.body,
            "data": None if wording.data == NULL else wording.data,
        }

    def is_spared(self, tenant: str, notice: Notice) -> bool:
        """Whether `unless_read` keeps anything more from being sent for it."""
        return notice.read and self.requests[tenant, notice.origin].unless_read

    def count_unread(self, tenant: str, notice: Notice, change: int) -> None:
        """Add a notice to its recipient's total or take it out, if it counts."""
        if notice.counts_as_unread:
            key = (tenant, notice.recipient)
            self.unread.put(key, (self.unread.get(key) or 0) + change or None)

    def notices_of(self, tenant: str, request_id: str, after: str | None) -> Iterator[Notice]:
        """The notices that a request showed or joined, by recipient."""
        for _, notice_id in self.shares.scan(tenant, request_id, after=(tenant, request_id, after) if after else None):
            yield self.notices[tenant, notice_id]

    def undispatched(self, tenant: str, request_id: str, start: int = 0) -> Iterator[str]:
        """The recipients in a request's `audiences`, from the one numbered `start`."""
        chunk, index = divmod(start, AUDIENCE_CHUNK)
        while audience := self.audiences.get((tenant, request_id, chunk)):
            yield from (recipient for recipient, _ in audience[index:])
            chunk, index = chunk + 1, 0

    def removal(self, tenant: str, request: Request, recipient: str) -> Removal | None:
        return self.removals.get((tenant, request.id, recipient)) if request.removed else None

    def deliveries_of(self, tenant: str, notice: Notice) -> Iterator[Delivery]:
        for channel in self.requests[tenant, notice.origin].channels:
            if delivery := self.deliveries.get((tenant, ids.delivery_id(notice.id, channel))):
                yield delivery
