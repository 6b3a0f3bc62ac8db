"""The worker's web application."""

import threading
from collections.abc import Callable, Collection
from importlib.metadata import version

from fastapi import FastAPI

from ...client.client import Client
from ...connectors.outbox.config import OutboxConfig
from ...connectors.runtime.rule_states import RuleStateTable
from ...streams.runtime import Runtime
from ..config import Config
from . import api, health, panel
from .access import Access
from .api import events, peers, topics
from .siblings import Siblings


def create_app(
    runtime: Runtime,
    access: Access,
    states: RuleStateTable,
    stopping: threading.Event,
    metrics: Callable[[], bytes],
    outbox: OutboxConfig | None = None,
    senders: Collection[str] | None = None,
    config: Callable[[], Config] = Config,
    siblings: Siblings | None = None,
) -> FastAPI:
    siblings = siblings or Siblings()
    # FastAPI's own documentation pages load their scripts from other sites.
    app = FastAPI(title="Holdback", version=version("holdback"), docs_url=None, redoc_url=None)
    app.include_router(health.routes(runtime, stopping, metrics, siblings))
    app.include_router(peers.relay(siblings))
    app.include_router(events.routes(runtime.bus))
    app.include_router(topics.routes(runtime.bus, stopping))
    api.install(app, runtime, Client(runtime.bus), access, states, outbox, senders, config, siblings.direct_url)
    panel.install(app)
    return app
