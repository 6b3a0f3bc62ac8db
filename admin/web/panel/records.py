"""A rule's records, and one of them."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Request, Response

from ....agents.records.views import Selection
from ....schemas.limits import MAX_NAME_BYTES
from ..access.guards import Anyone, Support
from ..api.common import Cursor, Name, Reads, Search
from ..queries.state_queries import RecordQuery, RecordsQuery
from .answers import Answered
from .forms import names, text
from .rendering import render, see_other, with_query
from .routing import router

_ROWS = 25
_Step = Literal["search", "all", "none"]


@dataclass
class _Table:
    """How a page shows `record_table.html`. Its pager and search post the ticked ids, so that they stay ticked."""

    search: str
    cursor: str | None
    chosen: list[str]
    all_ticked: bool
    redirect: Response | None = None
    """To the same page by GET, which can be reloaded and linked to, when there is no tick to keep."""

    def query(self, rule: str, selection: Selection, stop_id: int | None = None) -> RecordsQuery:
        search, cursor = self.search, self.cursor
        return RecordsQuery(key=rule, selection=selection, stop_id=stop_id, search=search, cursor=cursor, limit=_ROWS)


async def _table(
    request: Request, caller: Anyone, search: Search = "", cursor: Cursor = None, step: _Step | None = None
) -> _Table:
    if request.method == "GET":
        return _Table(search.strip(), cursor, [], step == "all")
    caller.require_role("support")
    form = await request.form(max_files=0)
    search = text(form, "search")[:MAX_NAME_BYTES] if step == "search" else search.strip()
    table = _Table(search, cursor, [] if step == "none" else names(form, "ids"), step == "all")
    if not table.chosen:
        kept = {"only": request.query_params.get("only"), "step": step if step == "all" else None}
        table.redirect = see_other(with_query(request.scope["path"], **kept, search=search, cursor=cursor))
    return table


TableOptions = Annotated[_Table, Depends(_table)]


@router.api_route("/rules/{rule:name}/records", methods=["GET", "POST"])
def records(
    request: Request,
    caller: Support,
    reads: Reads,
    rule: Name,
    answer: Answered,
    table: TableOptions,
    only: Selection = "all",
) -> Response:
    if table.redirect is not None:
        return table.redirect
    view, page = reads.rules.rule(caller, rule), reads.records.search(caller, table.query(rule, only))
    return render(request, caller, "records", rule=view, page=page, only=only, answer=answer, table=table)


@router.get("/rules/{rule:name}/records/{id:name}")
def record(request: Request, caller: Support, reads: Reads, rule: Name, id: Name, answer: Answered) -> Response:
    found = reads.router.ask(caller, RecordQuery(key=rule, id=id))
    return render(request, caller, "record", rule=reads.rules.rule(caller, rule), record=found, answer=answer)
