"""What an orchestrator and Prometheus ask. The two probes need no token, and so name no rule or tenant."""

import threading
from collections.abc import Callable
from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from ...schemas.fields import Model
from ...streams.runtime import Runtime, TaskStatus
from .access.guards import Watcher
from .api.errors import failures
from .problems import Problem, unavailable


class Probe(Model):
    status: Literal["ok"] = "ok"


def _describe(task: TaskStatus) -> str:
    name = f"{task.side}-{task.partition}"
    return f"{name} (it fails with {task.failure.error})" if task.failure else name


def routes(runtime: Runtime, stopping: threading.Event, render_metrics: Callable[[], bytes]) -> APIRouter:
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
        return Probe()

    @router.get("/healthz", responses=failures(503))
    async def healthy() -> Probe:
        """200 unless a task has work and has stopped making progress."""
        if stalled := [_describe(task) for task in runtime.statuses() if task.stalled]:
            raise Problem(503, "stalled", f"these tasks make no progress: {', '.join(stalled)}")
        return Probe()

    @router.get("/metrics", response_class=Response, responses=failures(401, 403))
    def metrics(caller: Watcher) -> Response:
        """This worker's metrics, in Prometheus's text format."""
        caller.require_everything()
        return Response(render_metrics(), media_type=CONTENT_TYPE_LATEST)

    return router
