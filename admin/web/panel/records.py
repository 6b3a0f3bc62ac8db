"""A rule's records, and one of them."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request, Response

from ....agents.records.views import Selection
from ..access.guards import Support
from ..api.common import Cursor, Name, Reads, Search
from ..queries.state_queries import RecordQuery, RecordsQuery
from .answers import Answered
from .rendering import render
from .routing import router

_ROWS = 25


@dataclass
class _TableOptions:
    """The query parameters of a page that shows `record_table.html`."""

    search: Search = ""
    cursor: Cursor = None
    ticked: bool = False

    def query(self, rule: str, selection: Selection, stop_id: int | None = None) -> RecordsQuery:
        search, cursor = self.search.strip(), self.cursor
        return RecordsQuery(key=rule, selection=selection, stop_id=stop_id, search=search, cursor=cursor, limit=_ROWS)


TableOptions = Annotated[_TableOptions, Depends()]


@router.get("/rules/{rule:name}/records")
def records(
    request: Request,
    caller: Support,
    reads: Reads,
    rule: Name,
    answer: Answered,
    table: TableOptions,
    only: Selection = "all",
) -> Response:
    view, page = reads.rules.rule(caller, rule), reads.records.search(caller, table.query(rule, only))
    return render(request, caller, "records", rule=view, page=page, only=only, answer=answer, **vars(table))


@router.get("/rules/{rule:name}/records/{id:name}")
def record(request: Request, caller: Support, reads: Reads, rule: Name, id: Name, answer: Answered) -> Response:
    found = reads.router.ask(caller, RecordQuery(key=rule, id=id))
    return render(request, caller, "record", rule=reads.rules.rule(caller, rule), record=found, answer=answer)
