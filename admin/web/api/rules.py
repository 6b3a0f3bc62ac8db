"""Rules, stops, and what has happened to them."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Response

from ....agents.records.views import RuleView, StopView
from ....schemas.rule_outcomes import State, StopKind
from ..access.guards import Anyone, Support
from ..queries.models import HistoryPage, ListingPage, RulePage, StopPage
from ..queries.rules import StopFilter, StopOrder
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
def list_open_stops(
    caller: Anyone,
    reads: Reads,
    paging: Paging,
    sort: StopOrder = "oldest",
    kind: StopKind | None = None,
    search: Search = "",
    min_size: Annotated[int, Query(ge=0)] = 0,
    min_share: Annotated[float, Query(ge=0, le=1)] = 0,
    min_age: Annotated[float, Query(ge=0, le=10**9, description="In seconds.")] = 0,
) -> Response:
    """Holds, manual stops and clear bursts. It can be a second behind. Only support gets findings."""
    only = StopFilter(sort, kind, search, min_size, min_share, timedelta(seconds=min_age))
    return answer(reads.rules.open_stops(caller, only, **paging))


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
