"""The route on which a worker answers another. It is no part of the public API, and takes no token or session."""

import anyio
from fastapi import APIRouter, Request, Response

from ..queries.owners import PEER_PATH, SIGNATURE_HEADER, VOUCHER_HEADER
from .bodies import read_body
from .common import Ask

router = APIRouter()

_MAX_QUESTION_BYTES = 64 * 1024
# Its own, or two busy workers could each fill every thread with queries that wait for the other.
_THREADS = anyio.CapacityLimiter(8)


@router.post(PEER_PATH, include_in_schema=False)
async def answer_peer(request: Request, ask: Ask) -> Response:
    question = await read_body(request, _MAX_QUESTION_BYTES)
    voucher = request.headers.get(VOUCHER_HEADER, "")
    status, answer, signature = await anyio.to_thread.run_sync(ask.owners.answer, voucher, question, limiter=_THREADS)
    return Response(answer, status, {SIGNATURE_HEADER: signature}, "application/json")
