"""Debezium's topic in, the sink's topic out, and a rule in between."""

import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from confluent_kafka import KafkaException

from ...client.client import Client
from ...streams.kafka.bus import KafkaBus
from .config import DebeziumConfig
from .errors import GateError, RegistryUnavailable
from .inbound import Inbound
from .outbound import Outbound
from .topics import ensure_pair


class Gate:
    def __init__(self, rule: str, config: DebeziumConfig) -> None:
        self._rule, self._config = rule, config

    def run(self, client: Client, stopping: threading.Event) -> None:
        bus, config = client.bus, self._config
        if not isinstance(bus, KafkaBus):
            raise GateError("a Debezium gate reads and writes Kafka topics: start holdback serve with --brokers")
        shape = ensure_pair(bus.cluster, config.raw, config.to)
        copiers = Inbound(bus, self._rule, config, shape), Outbound(bus, self._rule, config, shape)
        ending = threading.Event()
        with ThreadPoolExecutor(2, thread_name_prefix=f"gate-{self._rule}") as pool:
            try:
                running = [pool.submit(copier.run, ending) for copier in copiers]
                while not stopping.is_set() and not wait(running, 0.1, FIRST_EXCEPTION).done:
                    pass
            finally:
                ending.set()
        for copier in running:
            error = copier.exception()
            if isinstance(error, KafkaException):
                raise bus.cluster.failure(f"copy {config.raw} to {config.to}", error.args[0]) from error
            # A copier gives up on the registry only because it was told to end.
            if error is not None and not isinstance(error, RegistryUnavailable):
                raise error
