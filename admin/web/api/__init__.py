"""The versioned HTTP API."""

from collections.abc import Callable, Collection

from fastapi import FastAPI

from ....client.client import Client
from ....connectors.outbox.config import OutboxConfig
from ....connectors.runtime.rule_states import RuleStateTable
from ....streams.runtime import Runtime
from ...config import Config
from ..access import Access
from ..commands import Commands
from ..notice_commands import NoticeCommands
from ..paths import KeepEncoded
from ..queries import Queries
from ..rule_templates import Templates
from ..task_commands import TaskCommands
from . import audit, commands, notices, peers, records, rules, tasks, templates, unknown_fields
from .errors import handle_errors


def install(
    app: FastAPI,
    runtime: Runtime,
    client: Client,
    access: Access,
    states: RuleStateTable | None = None,
    outbox: OutboxConfig | None = None,
    senders: Collection[str] | None = None,
    config: Callable[[], Config] = Config,
    direct_url: Callable[[str], str] = str,
) -> None:
    """Add the routes, and what every route of the app relies on: guards, the error shape and names in paths."""
    app.state.access = access
    states = states or RuleStateTable(client.bus)
    app.state.queries = queries = Queries.over(runtime, client, access, states, outbox, senders, direct_url)
    app.state.commands = Commands(queries.router, states, client, Templates(config, states))
    app.state.notice_commands = NoticeCommands(queries.router, client)
    app.state.task_commands = TaskCommands(queries.router, client.bus)
    app.add_middleware(KeepEncoded)
    handle_errors(app)
    for module in (rules, records, commands, audit, notices, tasks, templates, unknown_fields):
        app.include_router(module.router, prefix="/v1", generate_unique_id_function=lambda route: route.name)
    app.include_router(peers.router)
