"""A worker: the runtime on the main thread, with the HTTP server and the connectors in threads beside it."""

import logging
import signal
import threading
from contextlib import ExitStack, closing
from queue import Empty, SimpleQueue
from typing import Any

from ...connectors.runtime.context import open_context
from ...connectors.runtime.supervisor import Connectors, Supervisor
from ...schemas.times import to_ms
from ...schemas.topics import Side
from ...streams.messages import Batch
from ...streams.runtime import Observer, Runtime
from ..config import Config
from ..web.access import Access
from ..web.app import create_app
from ..web.server import HttpServer
from . import wiring
from .endpoint_file import endpoint_file
from .metrics import Metrics

logger = logging.getLogger(__name__)

_CONNECTORS_STOP_S = 4


class Worker(Observer):
    def __init__(self, config: Config) -> None:
        """Takes the port and the data folder until `close`. Raises `SetupError` or `StateError` if it cannot."""
        wiring.refuse_gates_without_kafka(config)
        self.config = config
        self.metrics = Metrics()
        self.stopping = threading.Event()
        # Of all the ways to wake a thread, only this queue's `put` is safe in a signal handler.
        self._stop_requests: SimpleQueue[None] = SimpleQueue()
        self._connectors: dict[int, Connectors] = {}
        with ExitStack() as held:
            self._http = HttpServer(config.server.host, config.server.port, loopback_only=not config.tokens)
            held.callback(self._http.close)
            self.url = config.server.advertise_url or self._http.url
            self._panel_url = config.server.public_url or self.url
            self._outbox = wiring.outbox(config, self._panel_url)
            self.runtime = self._open_runtime(held)
            held.enter_context(endpoint_file(config.server.data, self._http.url))
            self.access = Access.open(config.tokens, config.server.data)
            context = held.enter_context(open_context(self.runtime.bus, query=self.runtime.query))
            self.client, self.states, self.supervisor = context.client, context.states, Supervisor(context)
            self._held = held.pop_all()

    def run(self) -> None:
        """Work until `stop`. On the main thread, SIGTERM and SIGINT stop it too."""
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: self.stop())
        app = create_app(
            self.runtime,
            self.access,
            self.states,
            self.stopping,
            self._render_metrics,
            self.config.outbox,
            self.config.senders,
        )
        self._http.start(app)
        lifecycle = threading.Thread(target=self._start_and_stop, name="lifecycle", daemon=True)
        lifecycle.start()
        try:
            self.runtime.run()
        finally:
            self.stop()
            lifecycle.join()

    def stop(self) -> None:
        """Make `run` return soon. Safe from any thread, and from a signal handler."""
        self._stop_requests.put(None)

    def close(self) -> None:
        self._held.close()

    def task_started(self, side: Side, partition: int) -> None:
        if side is Side.NOTICES:
            # The task waits for a relay from now on, and the worker's other tasks may have a long restore ahead.
            self.supervisor.start("outbox", self._outbox)
        else:
            # Reused when the partition comes back: the supervisor waits for an object's last run before its next.
            if partition not in self._connectors:
                partitions = self.client.bus.partitions
                self._connectors[partition] = wiring.with_partition(self.config, partition, partitions, self._panel_url)
            self.supervisor.start(partition, {**self._connectors[partition], **wiring.removed(self.config, partition)})

    def task_stopped(self, side: Side, partition: int) -> None:
        if side is Side.RECORDS:
            self.supervisor.stop(partition)

    def committed(self, side: Side, partition: int, batch: Batch) -> None:
        self.metrics.count(side, batch)

    def _render_metrics(self) -> bytes:
        return self.metrics.render(self.runtime, self.states, self.supervisor.failures())

    def _open_runtime(self, held: ExitStack) -> Runtime:
        server, kafka = self.config.server, self.config.kafka
        both: dict[str, Any] = {"partitions": server.partitions, "configured": self.config.configured, "observer": self}
        both["outbox_wait_ms"] = None if self.config.outbox is None else to_ms(self.config.outbox.max_wait)
        if kafka.brokers is None:
            from ...streams.embedded.runtime import EmbeddedRuntime

            return held.enter_context(closing(EmbeddedRuntime(server.data, retention=server.retention, **both)))
        from ...streams.kafka.runtime import KafkaRuntime

        runtime = KafkaRuntime(
            kafka.brokers, data=server.data, prefix=kafka.prefix, options=kafka.options(), url=self.url, **both
        )
        return held.enter_context(closing(runtime))

    def _start_and_stop(self) -> None:
        """Start the worker's own connectors once it is ready. At the end, stop its clients while tasks still answer."""
        started = False
        while not self._stop_requested(None if started else 0.02):
            if started := self.runtime.ready:
                logger.info(
                    "Processing on %s.", self.config.kafka.brokers or f"the embedded log in {self.config.server.data}"
                )
                self.supervisor.start("outbox", self._outbox)
                self.supervisor.start("senders", wiring.senders(self.config))
        logger.info("Stopping.")
        self.stopping.set()
        self._http.stop()
        self.supervisor.close(_CONNECTORS_STOP_S)
        self._http.wait()
        self.runtime.stop()

    def _stop_requested(self, timeout_s: float | None) -> bool:
        try:
            self._stop_requests.get(timeout=timeout_s)
        except Empty:
            return False
        return True
