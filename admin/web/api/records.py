"""Records, which only support may see."""

import logging
import re

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from starlette.types import Send

from ....agents.records.views import Record, RecordPage, Selection
from ..access.guards import Support
from ..problems import Problem
from ..queries.state_queries import RecordQuery, RecordsQuery
from .common import Name, Paging, Reads, Search, StopId, answer
from .errors import failures

logger = logging.getLogger(__name__)

router = APIRouter(prefix="/rules/{rule:name}", tags=["records"], responses=failures(400, 401, 403, 404, 503))


class _Download(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        """The status is already sent, so a failure leaves the body unfinished, which clients report as an error."""
        try:
            await super().stream_response(send)
        except Problem as problem:
            logger.warning("An export broke off: %s", problem)


@router.get("/stops/{stop_id}/records", response_model=RecordPage)
def list_held_records(
    caller: Support, reads: Reads, rule: Name, stop_id: StopId, paging: Paging, search: Search = ""
) -> Response:
    """An open hold's records with their last data, the oldest deletion first. Go on until `next` is null."""
    query = RecordsQuery(key=rule, selection="held", stop_id=stop_id, search=search, **paging)
    return answer(reads.router.ask(caller, query))


@router.get(
    "/stops/{stop_id}/records.csv",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
def export_held_records(caller: Support, reads: Reads, rule: Name, stop_id: StopId, search: Search = "") -> Response:
    """Streamed. If the hold ends meanwhile the download breaks off, so that it cannot pass for a whole one."""
    filename = f"{re.sub(r'[^A-Za-z0-9_-]+', '_', rule)[:100]}-hold-{stop_id}.csv"
    headers = {
        "Content-Disposition": f'attachment; filename="{filename}"',
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
    }
    return _Download(reads.records.export(caller, rule, stop_id, search=search), 200, headers, "text/csv")


@router.get("/records", response_model=RecordPage)
def list_records(
    caller: Support, reads: Reads, rule: Name, paging: Paging, only: Selection = "all", search: Search = ""
) -> Response:
    """Waiting, held and withdrawn records come oldest first, and the others by id. Go on until `next` is null."""
    return answer(reads.router.ask(caller, RecordsQuery(key=rule, selection=only, search=search, **paging)))


@router.get("/records/{id:name}", response_model=Record)
def get_record(caller: Support, reads: Reads, rule: Name, id: Name) -> Response:
    return answer(reads.router.ask(caller, RecordQuery(key=rule, id=id)))
