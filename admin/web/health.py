"""What an orchestrator and Prometheus ask. The two probes need no token, and so name no rule or tenant."""

import asyncio
import threading
from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_LATEST

from ...schemas.fields import Model
from ...streams.runtime import Runtime, TaskStatus
from .access.guards import Watcher, access_of
from .api.errors import failures
from .problems import Problem, unavailable
from .queries.router import QUERY_SIGNATURE_HEADER
from .siblings import METRICS_QUERY, PEER_METRICS_PATH, Siblings, merge_metrics

IgnoreBlocked = Annotated[
    bool, Query(description="Leave out the tasks that fail at a known event or job, which no restart would mend.")
]


class Probe(Model):
    status: Literal["ok"] = "ok"


def _describe(task: TaskStatus) -> str:
    name = f"{task.side}-{task.partition}"
    if (failure := task.failure) is None:
        return name
    return f"{name} (it fails with {failure.error}{f' at {failure.step.what}' if failure.step else ''})"


def _is_blocked(task: TaskStatus) -> bool:
    return task.failure is not None and task.failure.step is not None


def routes(
    runtime: Runtime, stopping: threading.Event, render_metrics: Callable[[], bytes], siblings: Siblings
) -> APIRouter:
    router = APIRouter(tags=["health"])

    # The probes are coroutines, so that they never queue for a thread behind slow requests.
    @router.get("/readyz", responses=failures(503))
    async def ready(ignore_blocked: IgnoreBlocked = False) -> Probe:
        """200 once every task that this worker should run is processing."""
        if stopping.is_set():
            raise unavailable("the worker is stopping")
        tasks = [task for task in runtime.statuses() if task.phase != "standby"]
        idle = [task for task in tasks if task.failure or task.phase != "running"]
        if not (runtime.ready or (ignore_blocked and idle and all(map(_is_blocked, idle)))):
            if failing := [_describe(task) for task in idle if task.failure]:
                raise unavailable(f"these tasks are starting again: {', '.join(failing)}")
            raise unavailable("the worker is joining its group or restoring its tables")
        if faults := await siblings.faults(f"/readyz?ignore_blocked={ignore_blocked}", may_be_starting=False):
            raise unavailable(faults)
        return Probe()

    @router.get("/healthz", responses=failures(503))
    async def healthy(ignore_blocked: IgnoreBlocked = False) -> Probe:
        """200 unless a task has work and has stopped making progress."""
        tasks = [task for task in runtime.statuses() if not (ignore_blocked and _is_blocked(task))]
        if stalled := [_describe(task) for task in tasks if task.stalled]:
            raise Problem(503, "stalled", f"these tasks make no progress: {', '.join(stalled)}")
        if faults := await siblings.faults(f"/healthz?ignore_blocked={ignore_blocked}", may_be_starting=True):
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
