"""What reached one rule's table or webhook, set against the rule's committed outcomes and the operator's commands."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from .records import Json

_UPSERTS = ("created", "updated", "restored")

Picture = dict[str, tuple[Json | None, bool]]
"""Each id, with its last data and whether it is live."""


class Arrival(NamedTuple):
    """A POST, or a committed change to a row."""

    request: str
    """The `webhook-id`, or the database's transaction."""
    at_s: float
    id: str
    data: Json | None
    withdrawn_at: datetime | None
    seq: int | None = None
    """A row does not have it."""


@dataclass
class Promises:
    """What an operator could count on, by the same clock as the arrivals."""

    stops: list[tuple[float, float]] = field(default_factory=list)
    """When each stop was answered, and when its resume was sent."""
    undone: dict[int, float] = field(default_factory=dict)
    """The `seq` of withdrawals that were restored, with a time by which that was so and nothing was in flight."""


@dataclass
class Findings:
    differing: list[str] = field(default_factory=list)
    """The ids that end otherwise than the outcomes say."""
    lost: list[int] = field(default_factory=list)
    """The `seq` of outcomes that a webhook never got, and that were not to be passed over."""
    uncalled_for: list[Arrival] = field(default_factory=list)
    """Not a committed outcome, or out of order for its record, or applied twice."""
    after_stop: list[str] = field(default_factory=list)
    """Requests that came under a stop, after the one that may have been in flight."""
    undone: list[int] = field(default_factory=list)
    """The `seq` of withdrawals that arrived after they had been restored."""
    gaps: list[int] = field(default_factory=list)

    def problems(self) -> list[str]:
        return [f"{len(found)} {name}, such as {found[:3]}" for name, found in vars(self).items() if found]


def posted(webhook_id: str, at_s: float, outcome: Json) -> Arrival:
    return Arrival(webhook_id, at_s, outcome["id"], outcome.get("data"), _withdrawn_at(outcome), outcome["seq"])


def restored_withdrawals(outcomes: Iterable[Json]) -> set[int]:
    """The `seq` of each withdrawal that a `restored` follows."""
    standing: dict[str, int] = {}
    found = set()
    for outcome in outcomes:
        if outcome["type"] == "withdrawn":
            standing[outcome["id"]] = outcome["seq"]
        elif outcome["type"] == "restored" and outcome["id"] in standing:
            found.add(standing.pop(outcome["id"]))
    return found


def check_table(outcomes: Sequence[Json], changes: Sequence[Arrival], rows: Picture, promises: Promises) -> Findings:
    """A batch may skip to a record's last outcome, so only the rows can show a loss."""
    findings = Findings()
    applied = _match(outcomes, changes, findings)
    _check(outcomes, applied, rows, promises, findings)
    return findings


def check_webhook(outcomes: Sequence[Json], posts: Sequence[Arrival], promises: Promises) -> Findings:
    """As a receiver sees it that skips each `webhook-id` that it has handled. A repeat can still break a promise."""
    findings, handled = Findings(), dict[str, Arrival]()
    for post in posts:
        handled.setdefault(post.request, post)
    arrived = {post.seq for post in _match(outcomes, handled.values(), findings)}
    excused = arrived | restored_withdrawals(outcomes)
    findings.lost = [wanted.seq or 0 for wanted in _for_target(outcomes) if wanted.seq not in excused]
    _check(outcomes, posts, _picture(handled.values()), promises, findings)
    return findings


def _check(
    outcomes: Sequence[Json], arrivals: Sequence[Arrival], found: Picture, promises: Promises, findings: Findings
) -> None:
    wanted = _picture(_for_target(outcomes))
    findings.differing = sorted(id_ for id_ in wanted | found if wanted.get(id_) != found.get(id_))
    for answered_s, resumed_s in promises.stops:
        under_stop = [arrival for arrival in arrivals if answered_s < arrival.at_s < resumed_s]
        findings.after_stop += list(dict.fromkeys(arrival.request for arrival in under_stop))[1:]
    for arrival in arrivals:
        if arrival.seq in promises.undone and arrival.at_s > promises.undone[arrival.seq]:
            findings.undone.append(arrival.seq)
    seqs = [outcome["seq"] for outcome in outcomes]
    findings.gaps = [seq for before, seq in zip([0, *seqs], seqs, strict=False) if seq != before + 1]


def _match(outcomes: Sequence[Json], arrivals: Iterable[Arrival], findings: Findings) -> list[Arrival]:
    """Gives each arrival the `seq` of the first outcome that explains it, after that of its record's last arrival."""
    to_come, matched = defaultdict(list), []
    for wanted in _for_target(outcomes):
        to_come[wanted.id].append(wanted)
    for arrival in arrivals:
        candidates = to_come[arrival.id]
        place = next((at for at, wanted in enumerate(candidates) if _explains(wanted, arrival)), None)
        if place is None:
            findings.uncalled_for.append(arrival)
        else:
            matched.append(arrival._replace(seq=candidates[place].seq))
            del candidates[: place + 1]
    return matched


def _explains(wanted: Arrival, arrival: Arrival) -> bool:
    return (
        arrival.seq in (None, wanted.seq)
        and arrival.withdrawn_at == wanted.withdrawn_at
        and (wanted.withdrawn_at is not None or arrival.data == wanted.data)
    )


def _for_target(outcomes: Iterable[Json]) -> list[Arrival]:
    return [posted("", 0, outcome) for outcome in outcomes if outcome["type"] in (*_UPSERTS, "withdrawn")]


def _picture(arrivals: Iterable[Arrival]) -> Picture:
    picture: Picture = {}
    for arrival in arrivals:
        if arrival.withdrawn_at is None:
            picture[arrival.id] = arrival.data, True
        elif arrival.id in picture:
            picture[arrival.id] = picture[arrival.id][0], False
    return picture


def _withdrawn_at(outcome: Json) -> datetime | None:
    return datetime.fromisoformat(outcome["at"]) if outcome["type"] == "withdrawn" else None
