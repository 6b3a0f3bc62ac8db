"""What reached the inboxes and a sender's webhook, set against what the application committed to its outbox."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Final, NamedTuple

from .records import Json
from .topics import Entry

CLAIM_LEEWAY_S: Final = 1
"""A cancellation that committed this long before a claim must stop it."""

_ROUNDING_S = 0.002


@dataclass
class Request:
    """Its id is unique among all tenants, and each of its recipients has one delivery."""

    id: str
    tenant: str
    recipients: list[str]
    delay_s: float
    cancelled_s: float | None = None
    """A time by which its cancellation had committed."""

    @property
    def notice_ids(self) -> list[str]:
        return [f"{self.id}/{recipient}" for recipient in self.recipients]


class Post(NamedTuple):
    """One that the receiver took, whether or not its sender heard so."""

    id: str
    type: str
    data: Json


@dataclass
class Findings:
    """Each is a list of notice ids."""

    shown_though_cancelled_in_time: list[str] = field(default_factory=list)
    sent_though_cancelled_in_time: list[str] = field(default_factory=list)
    not_recalled: list[str] = field(default_factory=list)
    recall_not_reported: list[str] = field(default_factory=list)
    never_sent: list[str] = field(default_factory=list)
    recalled_though_standing: list[str] = field(default_factory=list)
    sent_under_two_ids: list[str] = field(default_factory=list)

    def problems(self) -> list[str]:
        found = {each.name.replace("_", " "): getattr(self, each.name) for each in fields(self)}
        return [f"{len(ids)} {name}, such as {ids[:3]}" for name, ids in found.items() if ids]


@dataclass
class Tally:
    """How often each promise was put to the test."""

    in_time: int = 0
    recalled: int = 0
    recalled_unreported: int = 0
    """Messages that arrived with no report, and were recalled all the same."""
    standing: int = 0


class _Log:
    """What the topics say of each request and notice. Times are the broker's, which shares the application's clock."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.appended_s: dict[str, float] = {}
        self.first_claim_s: dict[str, float] = {}
        self.outcomes: defaultdict[str, set[str]] = defaultdict(set)
        for entry in entries:
            message = json.loads(entry.value or b"")
            if message["type"] == "notification":
                self.appended_s.setdefault(message["request_id"], entry.time_ms / 1000)
            elif message["type"] == "delivery.claim":
                self.first_claim_s.setdefault(message["delivery_id"].rpartition("/")[0], entry.time_ms / 1000)
            elif entry.topic == "notice-outcomes" and "notice_id" in message:
                self.outcomes[message["notice_id"]].add(message["type"])


def check(requests: Iterable[Request], entries: Iterable[Entry], posts: Iterable[Post]) -> tuple[Findings, Tally]:
    """`entries` are those of `notices` and `notice-outcomes`."""
    log, findings, tally = _Log(entries), Findings(), Tally()
    by_notice = defaultdict(list)
    for post in posts:
        by_notice[post.data["notice_id"]].append(post)
    for request in requests:
        for notice in request.notice_ids:
            for finding in _judge(request, notice, log, by_notice[notice], tally):
                getattr(findings, finding).append(notice)
    return findings, tally


def _judge(request: Request, notice: str, log: _Log, posts: list[Post], tally: Tally) -> Iterable[str]:
    sent = {post.id for post in posts if post.type == "notice.delivered"}
    if len(sent) > 1:
        yield "sent_under_two_ids"
    if request.cancelled_s is None:
        tally.standing += 1
        if not sent:
            yield "never_sent"
        if any(post.type == "notice.recalled" for post in posts):
            yield "recalled_though_standing"
        return
    cancelled_s, outcomes = request.cancelled_s + _ROUNDING_S, log.outcomes[notice]
    in_time = cancelled_s < log.appended_s.get(request.id, float("inf")) + request.delay_s
    tally.in_time += in_time
    if in_time and "notice.shown" in outcomes:
        yield "shown_though_cancelled_in_time"
    if sent and (in_time or cancelled_s + CLAIM_LEEWAY_S < log.first_claim_s.get(notice, float("inf"))):
        yield "sent_though_cancelled_in_time"
    if sent and posts[-1].data.get("recalls") not in sent:
        yield "not_recalled"
    elif sent:
        tally.recalled += 1
        tally.recalled_unreported += "delivery.sent" not in outcomes
        if "recall.done" not in outcomes:
            yield "recall_not_reported"
