"""The route on which a worker answers another. It is no part of the public API, and takes no token or session."""

import anyio
from fastapi import APIRouter, Request, Response

from ..queries.router import ANSWER_SIGNATURE_HEADER, PEER_PATH, QUERY_SIGNATURE_HEADER
from .bodies import read_body
from .common import Reads

router = APIRouter()

_MAX_QUERY_BYTES = 64 * 1024
# A separate thread pool: with a shared one, two busy workers could each fill it with queries that wait for the other.
_THREADS = anyio.CapacityLimiter(8)


@router.post(PEER_PATH, include_in_schema=False)
async def answer_peer(request: Request, reads: Reads) -> Response:
    query = await read_body(request, _MAX_QUERY_BYTES)
    offered = request.headers.get(QUERY_SIGNATURE_HEADER, "")
    status, answer, signature = await anyio.to_thread.run_sync(reads.router.answer, offered, query, limiter=_THREADS)
    return Response(answer, status, {ANSWER_SIGNATURE_HEADER: signature}, "application/json")
