"""A worker: the runtime on the main thread, with the HTTP server and the connectors in threads beside it."""

import logging
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from queue import Empty, SimpleQueue
from typing import Any, Literal

from ...connectors.runtime.context import open_context
from ...connectors.runtime.supervisor import Supervisor
from ...schemas.times import to_ms
from ...schemas.topics import Side
from ...streams.messages import Batch
from ...streams.process_urls import split_process_url
from ...streams.runtime import Observer, Runtime
from ..config import Config
from ..errors import ConfigError
from ..web.access import Access
from ..web.app import create_app
from ..web.server import HttpServer
from ..web.siblings import Siblings
from . import wiring
from .endpoint_file import endpoint_file
from .metrics import Metrics
from .processes import ChildProcesses
from .reconciler import Reconciler
from .reloading import reloadable

logger = logging.getLogger(__name__)

_CONNECTORS_STOP_S = 4


class Worker(Observer):
    def __init__(
        self, config: Config, read_again: Callable[[], Config] | None = None, children: ChildProcesses | None = None
    ) -> None:
        """Takes the port and the data folder until `close`. Raises `SetupError` or `StateError` if it cannot.

        `read_again` reads the file that `config` came from, for `reload`. `children` run for as long as it does.
        """
        wiring.refuse_gates_without_kafka(config)
        self.config, self._read_again, self._configured = config, read_again, config.configured
        self._channels = set(config.senders)
        self._children = children or ChildProcesses(config, None)
        self.metrics = Metrics()
        self.stopping = threading.Event()
        # Of all the ways to wake a thread, only this queue's `put` is safe in a signal handler.
        self._requests: SimpleQueue[Literal["stop", "reload"]] = SimpleQueue()
        with ExitStack() as held:
            self._http = HttpServer(config.server.host, config.server.port, loopback_only=not config.tokens)
            held.callback(self._http.close)
            self.url = config.server.advertise_url or self._http.url
            self.runtime = self._open_runtime(held)
            held.enter_context(endpoint_file(config.server.data, self._http.url))
            self.access = Access.open(config.tokens, config.server.data)
            context = held.enter_context(open_context(self.runtime.bus, query=self.runtime.query))
            self.client, self.states, self.supervisor = context.client, context.states, Supervisor(context)
            panel_url = config.server.public_url or split_process_url(self.url)[0]
            self._reconciler = Reconciler(config, context, self.supervisor, panel_url)
            held.callback(self._reconciler.close)
            held.callback(self._children.close)
            self._held = held.pop_all()

    def run(self) -> None:
        """Work until `stop`. On the main thread, SIGTERM and SIGINT stop it too."""
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: self.stop())
        self._children.start(self.url, on_error=self.stop)
        app = create_app(
            self.runtime,
            self.access,
            self.states,
            self.stopping,
            self._render_metrics,
            self.config.outbox,
            self._channels,
            lambda: self.config,
            Siblings(self.url, self._children.numbers, self._children.url_of),
        )
        self._http.start(app)
        lifecycle = threading.Thread(target=self._start_and_stop, name="lifecycle", daemon=True)
        lifecycle.start()
        try:
            self._children.wait_until_listening()
            self.runtime.run()
        finally:
            self.stop()
            lifecycle.join()

    def stop(self) -> None:
        """Make `run` return soon. Safe from any thread, and from a signal handler."""
        self._requests.put("stop")

    def reload(self) -> None:
        """Read the configuration file again soon. As safe as `stop`."""
        self._requests.put("reload")

    def close(self) -> None:
        self._held.close()

    def task_started(self, side: Side, partition: int) -> None:
        if side is Side.NOTICES:
            # The task waits for a relay from now on, and the worker's other tasks may have a long restore ahead.
            self._reconciler.start_outbox()
        else:
            self._reconciler.on_assigned(partition)

    def task_stopped(self, side: Side, partition: int) -> None:
        if side is Side.RECORDS:
            self._reconciler.on_revoked(partition)

    def committed(self, side: Side, partition: int, batch: Batch) -> None:
        self.metrics.count(side, batch)
        if side is Side.RECORDS:
            self._reconciler.on_committed(partition, batch)

    def _render_metrics(self) -> bytes:
        return self.metrics.render(self.runtime, self.states, self.supervisor.failures())

    def _open_runtime(self, held: ExitStack) -> Runtime:
        server, kafka = self.config.server, self.config.kafka
        both: dict[str, Any] = {"partitions": server.partitions, "configured": self._configured, "observer": self}
        both["outbox_wait_ms"] = None if self.config.outbox is None else to_ms(self.config.outbox.max_wait)
        if kafka.brokers is None:
            from ...streams.embedded.runtime import EmbeddedRuntime

            return held.enter_context(closing(EmbeddedRuntime(server.data, retention=server.retention, **both)))
        from ...streams.kafka.runtime import KafkaRuntime

        runtime = KafkaRuntime(
            kafka.brokers,
            data=server.data,
            prefix=kafka.prefix,
            options=kafka.options(),
            replication_factor=kafka.replication_factor,
            url=self.url,
            **both,
        )
        return held.enter_context(closing(runtime))

    def _start_and_stop(self) -> None:
        """Start the worker's own connectors once it is ready. At the end, stop its clients while tasks still answer."""
        started = False
        while (request := self._next_request(None if started else 0.02)) != "stop":
            if request == "reload":
                self._reload()
            if not started and (started := self.runtime.started):
                logger.info(
                    "Processing on %s.", self.config.kafka.brokers or f"the embedded log in {self.config.server.data}"
                )
                self._reconciler.start_outbox()
                self._reconciler.start_senders()
        logger.info("Stopping.")
        self.stopping.set()
        self._children.stop()
        self._http.stop()
        self.supervisor.close(_CONNECTORS_STOP_S)
        self._http.wait()
        self.runtime.stop()

    def _reload(self) -> None:
        if self._read_again is None:
            logger.warning("There is nothing to reload, since the worker was started without --config.")
            return
        try:
            config = reloadable(self.config, self._read_again())
        except Exception as error:
            message = "The configuration was not reloaded, and the old one stays in force. %s"
            logger.error(message, error, exc_info=not isinstance(error, ConfigError))
            return
        # The tasks first, so that a new rule has its settings before its source sends anything.
        self._configured.replace_with(config.configured)
        if config.tokens:
            self.access.replace_tokens(config.tokens)
        self._channels ^= self._channels ^ set(config.senders)  # In place, since the web application has it.
        self._reconciler.reload(config)
        self.config = config
        self._children.reload()
        logger.info("Reloaded the configuration.")

    def _next_request(self, timeout_s: float | None) -> str | None:
        try:
            return self._requests.get(timeout=timeout_s)
        except Empty:
            return None
