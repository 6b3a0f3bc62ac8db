"""Reaching a rule's target: through a worker, or by running it in this process, for those who use `holdback sync`."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ...client.client import Client
from ...schemas.topics import Side, partition_for
from ..errors import SetupError
from ..worker.endpoint_file import worker_url
from .options import Connection
from .terminal import plain

if TYPE_CHECKING:
    from ...connectors.targets.target import Target
    from ...streams.embedded.runtime import EmbeddedRuntime

_DEFAULT_CONFIG = Path("holdback.toml")
_POLL_S = 0.02
_QUEUEING_S = 10
_STOP_S = 30


class TargetConnection(Connection):
    """Like `holdback sync`, it reads ./holdback.toml, and opens that file's data folder if no worker has it."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        from ...streams.embedded.log import holds_log

        source = click.get_current_context().get_parameter_source
        self.flags = [
            word
            for name in ("url", "config", "data")
            if source(name) is ParameterSource.COMMANDLINE
            for word in (f"--{name}", str(arguments[name]))
        ]
        """By which a command that is printed for the user to run reaches the same ledger."""
        is_remote = arguments["url"] is not None and arguments["data"] is None
        if arguments["config"] is None and not is_remote and _DEFAULT_CONFIG.exists():
            arguments["config"] = _DEFAULT_CONFIG
        self._path, self._rule, self._timeout_s = arguments["config"], arguments["rule"], arguments["timeout"]
        self._target: Target | None = None
        super().__init__(arguments)
        folder = self.config.server.data
        may_open = self._path is not None and not is_remote and self.config.kafka.brokers is None
        if may_open and "--data" not in self.flags and worker_url(folder) is None and holds_log(folder):
            self.url, self.data = None, folder
            self.flags += ["--data", str(folder)]

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator[tuple[Client, "EmbeddedRuntime | None"]]:
        from ...connectors import registry
        from ...connectors.runtime.context import open_context
        from ...connectors.runtime.sink import SinkTask
        from ...connectors.runtime.supervisor import Supervisor
        from .local_rule import rule_config
        from .sync.folder import Busy, open_folder

        name, server = self._rule, self.config.server
        if self._path is None:
            raise SetupError(f"no worker has {self.data} open, so give --config, from which to run the target here")
        # The target's errors come back in its status, and its warnings are printed below.
        logging.getLogger("holdback.connectors").setLevel(logging.CRITICAL)
        options = {"partitions": server.partitions, "retention": server.retention, "configured": self.config.configured}
        with ExitStack() as stack:
            stack.callback(logging.getLogger("holdback.connectors").setLevel, logging.NOTSET)
            try:
                opening = open_folder(self.existing_folder(), dry_run=False, patience_s=_QUEUEING_S, **options)
                runtime = stack.enter_context(opening)
            except Busy as busy:
                raise TimeoutError(str(busy)) from None
            runtime.drain()
            if (rule := rule_config(self.config, self._path, name, runtime)).target is None:
                raise SetupError(f"the rule {name!r} has no target: {self._path} has no [rules.{name}.target]")
            self._target = target = registry.target(name, rule.target)
            context = stack.enter_context(open_context(runtime.bus, query=runtime.query))
            supervisor = Supervisor(context)
            stack.callback(supervisor.close, _STOP_S)
            supervisor.start(None, {f"rules.{name}.target": [SinkTask(target)]})
            self._await_status(runtime, rule.target.kind)
            yield context.client, runtime
        for warning in target.tally.warnings:
            click.echo(f"Warning: {plain(warning)}", err=True)

    def wake_target(self) -> None:
        """No outcome tells a target of a `verify`, and an idle one looks for it only every few seconds."""
        if self._target is not None and self._target.ready:
            self._target.context.wake()

    def _await_status(self, runtime: "EmbeddedRuntime", kind: str) -> None:
        """The ledger learns from the target's first status that it has one, and of what kind."""
        from ...agents.records import views

        partition, deadline = partition_for(self._rule, runtime.bus.partitions), time.monotonic() + self._timeout_s
        while time.monotonic() < deadline:
            status = runtime.query(Side.RECORDS, partition, lambda store: views.rule(store, self._rule).target)
            if status is not None and status.kind == kind:
                return
            time.sleep(_POLL_S)
        raise TimeoutError(f"the target did not open within {self._timeout_s:g} s: check it, or raise --timeout")
