"""The routes on which a worker answers another. They are no part of the public API, and take no token or session."""

import anyio
from fastapi import APIRouter, Request, Response

from ....streams.process_urls import PROCESS_PATH
from ..problems import unavailable
from ..queries.router import ANSWER_SIGNATURE_HEADER, FORWARD_S, PEER_PATH, QUERY_SIGNATURE_HEADER
from ..siblings import Siblings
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


def relay(siblings: Siblings) -> APIRouter:
    """For workers on other machines, which reach only the first process. The one that answers checks the signature."""
    relaying = APIRouter()

    @relaying.post(PROCESS_PATH + PEER_PATH, include_in_schema=False)
    async def answer_for_sibling(request: Request, number: int) -> Response:
        query, offered = await read_body(request, _MAX_QUERY_BYTES), request.headers.get(QUERY_SIGNATURE_HEADER, "")
        if (answer := await siblings.request(number, PEER_PATH, FORWARD_S, offered, query)) is None:
            raise unavailable(f"process {number} does not answer")
        signature = answer.headers.get(ANSWER_SIGNATURE_HEADER, "")
        return Response(answer.content, answer.status_code, {ANSWER_SIGNATURE_HEADER: signature}, "application/json")

    return relaying
