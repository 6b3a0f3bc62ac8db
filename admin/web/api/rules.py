"""Rules, stops, and what has happened to them."""

from fastapi import APIRouter, Response

from ....agents.records.views import RuleView, StopView
from ....schemas.rule_outcomes import State, StopKind
from ..access.guards import Anyone, Support
from ..queries.models import HistoryPage, ListingPage, RulePage, StopPage
from .common import Name, Paging, Reads, Search, StopId, answer
from .errors import failures

router = APIRouter(tags=["rules"], responses=failures(400, 401, 403, 503))


@router.get("/rules", response_model=RulePage)
def list_rules(
    caller: Anyone, reads: Reads, paging: Paging, state: State | None = None, search: Search = ""
) -> Response:
    """Every rule that the token covers, by name. It can be a second behind."""
    return answer(reads.rules.page(caller, state=state, search=search, **paging))


@router.get("/stops", response_model=StopPage)
def list_open_stops(caller: Anyone, reads: Reads, paging: Paging, kind: StopKind | None = None) -> Response:
    """Holds, manual stops and clear bursts, the oldest first. It can be a second behind. Only support gets findings."""
    return answer(reads.rules.open_stops(caller, kind=kind, **paging))


@router.get("/rules/{rule:name}", response_model=RuleView, responses=failures(404))
def get_rule(caller: Anyone, reads: Reads, rule: Name) -> Response:
    """Settings, counts, stops, delivery, listings and repair. Only support gets findings, errors and sample ids."""
    return answer(reads.rules.rule(caller, rule))


@router.get("/rules/{rule:name}/stops/{stop_id}", response_model=StopView, responses=failures(404))
def get_stop(caller: Support, reads: Reads, rule: Name, stop_id: StopId) -> Response:
    """An open hold has `hold`, with its evidence and how it stands now. A stop that is over has `ended`."""
    return answer(reads.rules.stop(caller, rule, stop_id))


@router.get("/rules/{rule:name}/listings", response_model=ListingPage)
def list_listings(caller: Anyone, reads: Reads, rule: Name, paging: Paging) -> Response:
    """Accepted and rejected listings with their marks and clears, the newest first."""
    return answer(reads.history.listings(caller, rule, **paging))


@router.get("/rules/{rule:name}/history", response_model=HistoryPage)
def get_history(caller: Support, reads: Reads, rule: Name, paging: Paging) -> Response:
    """Stops, alerts and repairs, the newest first."""
    return answer(reads.history.of_rule(caller, rule, **paging))
