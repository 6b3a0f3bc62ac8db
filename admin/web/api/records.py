"""Records, which only support may see."""

import logging
import re

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from starlette.types import Send

from ....agents.records.views import Record, RecordPage, Selection
from ..access.guards import Support
from ..problems import Problem
from .common import Ask, Cursor, Limit, Name, Search, StopId, answer
from .errors import failures

logger = logging.getLogger(__name__)

router = APIRouter(prefix="/rules/{rule:name}", tags=["records"], responses=failures(400, 401, 403, 404, 503))


class _Download(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        """The status has gone out, so a failure can only leave the response unfinished, which clients report."""
        try:
            await super().stream_response(send)
        except Problem as problem:
            logger.warning("An export broke off: %s", problem)


@router.get("/stops/{stop_id}/records", response_model=RecordPage)
def list_held_records(
    caller: Support,
    ask: Ask,
    rule: Name,
    stop_id: StopId,
    search: Search = "",
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Response:
    """An open hold's records with their last data, the oldest deletion first. Go on until `next` is null."""
    return answer(ask.records.held(caller, rule, stop_id, search=search, cursor=cursor, limit=limit))


@router.get(
    "/stops/{stop_id}/records.csv",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
def export_held_records(caller: Support, ask: Ask, rule: Name, stop_id: StopId, search: Search = "") -> Response:
    """Streamed. If the hold ends meanwhile the download breaks off, so that it cannot pass for a whole one."""
    filename = f"{re.sub(r'[^A-Za-z0-9_-]+', '_', rule)[:100]}-hold-{stop_id}.csv"
    headers = {
        "Content-Disposition": f'attachment; filename="{filename}"',
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
    }
    return _Download(ask.records.export(caller, rule, stop_id, search=search), 200, headers, "text/csv")


@router.get("/records", response_model=RecordPage)
def list_records(
    caller: Support,
    ask: Ask,
    rule: Name,
    only: Selection = "all",
    search: Search = "",
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Response:
    """Waiting, held and withdrawn records come oldest first, and the others by id. Go on until `next` is null."""
    return answer(ask.records.page(caller, rule, only, search=search, cursor=cursor, limit=limit))


@router.get("/records/{id:name}", response_model=Record)
def get_record(caller: Support, ask: Ask, rule: Name, id: Name) -> Response:
    return answer(ask.records.record(caller, rule, id))
