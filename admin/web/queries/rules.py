"""Rules and their stops, now and in the past."""

from bisect import bisect_right

import msgspec

from ....agents.records.views import RuleView, StopView
from ....agents.records.views.models import StopEnd
from ....connectors.alerts.wording import stop_cause
from ....connectors.runtime.rule_states import Entry, RuleFields, RuleStateTable
from ....schemas.rule_outcomes import OpenStop, State, StopEnded, StopKind, StopOpened
from ....schemas.times import to_ms
from ..access import Caller
from ..delivery import find_troubles
from ..problems import Problem, invalid
from .history import HistoryQueries
from .models import RulePage, RuleSummary, StopPage, StopSummary
from .router import QueryRouter
from .state_queries import RuleQuery, StopQuery

_WITHOUT_FINDING = "The breaker tripped, so withdrawals are held."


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
        self, caller: Caller, *, kind: StopKind | None = None, cursor: str | None = None, limit: int = 50
    ) -> StopPage:
        matching = {
            (to_ms(stop.opened_at), stop.stop_id, entry.fields.rule): entry
            for entry in self._states.current().values()
            if caller.sees_rule(entry.fields.rule)
            for stop in entry.fields.stops
            if kind in (None, stop.kind)
        }
        keys = sorted(matching)
        start = 0 if cursor is None else bisect_right(keys, _stop_key(cursor))
        stops = []
        for key in keys[start : start + limit]:
            rule = _decoded(matching[key])
            stop = caller.shown(next(stop for stop in rule.stops if stop.stop_id == key[1]))
            stops.append(
                StopSummary(**dict(stop), rule=rule.rule, state=rule.state, counts=rule.counts, summary=_summary(stop))
            )
        more = ".".join(map(str, keys[start + limit - 1])) if start + limit < len(keys) else None
        return StopPage(stops=stops, next=more, total=len(keys))

    def rule(self, caller: Caller, rule: str) -> RuleView:
        return self._router.ask(caller, RuleQuery(key=rule))

    def stop(self, caller: Caller, rule: str, stop_id: int) -> StopView:
        """Finds an ended stop too, because an alert's link is often followed after someone has settled it."""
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


def _is_troubled(rule: RuleFields) -> bool:
    return any(find_troubles(rule.state, rule.counts["failed"], rule.target, rule.source))


def _decoded(entry: Entry) -> RuleSummary:
    return RuleSummary.model_validate(msgspec.json.decode(entry.value), strict=False, extra="ignore")


def _summary(stop: OpenStop) -> str:
    return _WITHOUT_FINDING if stop.kind == "breaker" and stop.finding is None else stop_cause(stop)


def _stop_key(cursor: str) -> tuple[int, int, str]:
    try:
        opened_ms, stop_id, rule = cursor.split(".", 2)
        return int(opened_ms), int(stop_id), rule
    except ValueError:
        raise invalid("cursor: must be the `next` of an earlier page of the same list") from None
