"""What an orchestrator and Prometheus ask. The two probes need no token, and so name no rule or tenant."""

import asyncio
import threading
from collections.abc import Callable
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_LATEST

from ...schemas.fields import Model
from ...streams.runtime import Runtime, TaskStatus
from .access.guards import Watcher, access_of
from .api.errors import failures
from .problems import Problem, unavailable
from .queries.router import QUERY_SIGNATURE_HEADER
from .siblings import METRICS_QUERY, PEER_METRICS_PATH, Siblings, merge_metrics


class Probe(Model):
    status: Literal["ok"] = "ok"


def _describe(task: TaskStatus) -> str:
    name = f"{task.side}-{task.partition}"
    return f"{name} (it fails with {task.failure.error})" if task.failure else name


def routes(
    runtime: Runtime, stopping: threading.Event, render_metrics: Callable[[], bytes], siblings: Siblings
) -> APIRouter:
    router = APIRouter(tags=["health"])

    # The probes are coroutines, so that they never queue for a thread behind slow requests.
    @router.get("/readyz", responses=failures(503))
    async def ready() -> Probe:
        """200 once every task that this worker should run is processing."""
        if stopping.is_set():
            raise unavailable("the worker is stopping")
        if not runtime.ready:
            if failing := [_describe(task) for task in runtime.statuses() if task.failure and task.phase != "standby"]:
                raise unavailable(f"these tasks are starting again: {', '.join(failing)}")
            raise unavailable("the worker is joining its group or restoring its tables")
        if faults := await siblings.faults("/readyz", may_be_starting=False):
            raise unavailable(faults)
        return Probe()

    @router.get("/healthz", responses=failures(503))
    async def healthy() -> Probe:
        """200 unless a task has work and has stopped making progress."""
        if stalled := [_describe(task) for task in runtime.statuses() if task.stalled]:
            raise Problem(503, "stalled", f"these tasks make no progress: {', '.join(stalled)}")
        if faults := await siblings.faults("/healthz", may_be_starting=True):
            raise Problem(503, "stalled", faults)
        return Probe()

    @router.get("/metrics", response_class=Response, responses=failures(401, 403))
    async def metrics(request: Request, caller: Watcher) -> Response:
        """This worker's metrics, in Prometheus's text format."""
        caller.require_everything()
        if siblings.numbers:
            signature = access_of(request).sign_query(caller, METRICS_QUERY)
            own, others = await asyncio.gather(run_in_threadpool(render_metrics), siblings.metrics(signature))
            page = await run_in_threadpool(merge_metrics, {1: own} | others)
        else:
            page = await run_in_threadpool(render_metrics)
        return Response(page, media_type=CONTENT_TYPE_LATEST)

    @router.get(PEER_METRICS_PATH, include_in_schema=False)
    def metrics_for_sibling(request: Request) -> Response:
        caller = access_of(request).by_signed_query(request.headers.get(QUERY_SIGNATURE_HEADER, ""), METRICS_QUERY)
        caller.require_role("support", "viewer")
        caller.require_everything()
        return Response(render_metrics(), media_type=CONTENT_TYPE_LATEST)

    return router
