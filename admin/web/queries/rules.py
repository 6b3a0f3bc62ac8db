"""Rules and their stops, now and in the past."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import msgspec

from ....agents.records.views import RuleView, StopView
from ....agents.records.views.models import StopEnd
from ....connectors.alerts.wording import stop_cause
from ....connectors.runtime.rule_states import Entry, RuleFields, RuleStateTable
from ....schemas.rule_outcomes import State, StopEnded, StopKind, StopOpened
from ....schemas.rule_states import OpenStop
from ....schemas.times import to_ms
from ..access import Caller
from ..delivery import find_troubles
from ..problems import Problem, invalid
from .history import HistoryQueries
from .models import RulePage, RuleSummary, StopPage, StopSummary
from .router import QueryRouter
from .state_queries import RuleQuery, StopQuery

StopOrder = Literal["oldest", "newest", "size", "share"]

_WITHOUT_FINDING = "The breaker tripped, so withdrawals are held."


@dataclass
class StopFilter:
    sort: StopOrder = "oldest"
    kind: StopKind | None = None
    search: str = ""
    min_size: int = 0
    min_share: float = 0
    min_age: timedelta = timedelta(0)

    def rank(self, rule: RuleFields, kind: StopKind, opened_at: datetime) -> int | None:
        """The stop's place in the order, or None if it is filtered out."""
        size, share = _size_and_share(kind, rule.counts)
        is_young = bool(self.min_age) and datetime.now(UTC) - opened_at < self.min_age
        is_other = self.kind not in (None, kind) or self.search.casefold() not in rule.rule.casefold()
        if is_other or is_young or size < self.min_size or share < self.min_share:
            return None
        opened_ms = to_ms(opened_at)
        return {"oldest": opened_ms, "newest": -opened_ms, "size": -size, "share": -round(share * 10**9)}[self.sort]


class RuleQueries:
    def __init__(self, router: QueryRouter, states: RuleStateTable, history: HistoryQueries) -> None:
        self._router, self._states, self._history = router, states, history

    def page(
        self,
        caller: Caller,
        state: State | None = None,
        search: str = "",
        cursor: str | None = None,
        limit: int = 50,
        *,
        troubled: bool = False,
    ) -> RulePage:
        search = search.casefold()
        matching = {
            entry.fields.rule: entry
            for entry in self._states.current().values()
            if state in (None, entry.fields.state)
            and search in entry.fields.rule.casefold()
            and caller.sees_rule(entry.fields.rule)
            and (not troubled or _is_troubled(entry.fields))
        }
        names = sorted(matching)
        start = bisect_right(names, cursor or "")
        rules = [_decoded(matching[name]) for name in names[start : start + limit]]
        for rule in rules:
            rule.stops = [caller.shown(stop) for stop in rule.stops]
            rule.target, rule.source = caller.shown_target(rule.target), caller.shown_source(rule.source)
        return RulePage(rules=rules, next=rules[-1].rule if start + limit < len(names) else None, total=len(names))

    def open_stops(
        self, caller: Caller, only: StopFilter | None = None, *, cursor: str | None = None, limit: int = 50
    ) -> StopPage:
        only = only or StopFilter()
        seen = [entry for entry in self._states.current().values() if caller.sees_rule(entry.fields.rule)]
        matching = {
            (rank, stop.stop_id, entry.fields.rule): entry
            for entry in seen
            for stop in entry.fields.stops
            if (rank := only.rank(entry.fields, stop.kind, stop.opened_at)) is not None
        }
        keys = sorted(matching)
        start = 0 if cursor is None else bisect_right(keys, _stop_key(cursor))
        stops = []
        for key in keys[start : start + limit]:
            rule = _decoded(matching[key])
            stop = caller.shown(next(stop for stop in rule.stops if stop.stop_id == key[1]))
            size, share = _size_and_share(stop.kind, dict(rule.counts))
            about: dict[str, Any] = dict(stop) | {"summary": _summary(stop), "size": size, "share": share}
            stops.append(StopSummary(**about, rule=rule.rule, state=rule.state, counts=rule.counts))
        more = ".".join(map(str, keys[start + limit - 1])) if start + limit < len(keys) else None
        unfiltered = sum(len(entry.fields.stops) for entry in seen)
        return StopPage(stops=stops, next=more, total=len(keys), open=unfiltered, scoped=not caller.sees_every_rule)

    def rule(self, caller: Caller, rule: str) -> RuleView:
        return self._router.ask(caller, RuleQuery(key=rule))

    def stop(self, caller: Caller, rule: str, stop_id: int) -> StopView:
        """The ledger keeps ended holds. Other ended stops are found in the log, since their alerts link to them."""
        try:
            view = self._router.ask(caller, StopQuery(key=rule, stop_id=stop_id))
        except Problem as problem:
            if problem.status != 404 or (ended := self._ended_stop(caller, rule, stop_id)) is None:
                raise
            view = ended
        view.summary = _summary(view)
        return view

    def _ended_stop(self, caller: Caller, rule: str, stop_id: int) -> StopView | None:
        now = self.rule(caller, rule)
        match self._history.of_stop(caller, rule, stop_id):
            case [StopEnded() as ended, StopOpened() as opened]:
                return StopView(
                    stop_id=stop_id,
                    kind=opened.kind,
                    actor=opened.actor,
                    note=None,
                    opened_at=opened.at,
                    finding=opened.finding,
                    rule=rule,
                    state=now.state,
                    counts=now.counts,
                    ended=StopEnd(at=ended.at, reason=ended.reason, actor=ended.actor),
                )
        return None


def _size_and_share(kind: StopKind, counts: Mapping[str, int]) -> tuple[int, float]:
    size = counts[{"breaker": "held", "manual": "deferred", "clear_burst": "marked"}[kind]]
    return size, min(1, size / max(1, counts["known"]))


def _is_troubled(rule: RuleFields) -> bool:
    return any(find_troubles(rule.state, rule.counts["failed"], rule.target, rule.source))


def _decoded(entry: Entry) -> RuleSummary:
    state = msgspec.json.decode(entry.value)
    flags = {"warned": bool(state.get("warnings")), "unprotected": state["settings"].get("mode") == "observe"}
    return RuleSummary.model_validate(state | flags, strict=False, extra="ignore")


def _summary(stop: OpenStop) -> str:
    return _WITHOUT_FINDING if stop.kind == "breaker" and stop.finding is None else stop_cause(stop)


def _stop_key(cursor: str) -> tuple[int, int, str]:
    try:
        rank, stop_id, rule = cursor.split(".", 2)
        return int(rank), int(stop_id), rule
    except ValueError:
        raise invalid("cursor: must be the `next` of an earlier page of the same list") from None
