"""Which connectors a configuration declares, and where each of them runs."""

from ...connectors import registry
from ...connectors.alerts.outbox import OutboxAlerter
from ...connectors.runtime.removed import RemovedConnectors
from ...connectors.runtime.sink import SinkTask
from ...connectors.runtime.supervisor import Connectors
from ...connectors.senders.sender import Sender
from ...schemas.topics import partition_for
from ..config import Config
from ..errors import ConfigError


def senders(config: Config) -> Connectors:
    """These share their work with the same senders on other workers."""
    return {f"senders.{name}": [Sender(name, sender)] for name, sender in config.senders.items()}


def outbox(config: Config, panel_url: str) -> Connectors:
    """A worker with no relay has the alerts too, since its tasks wait for another worker's."""
    alerts = {name: alert for name, alert in config.alerts.items() if alert.rules is None}
    alerters = {f"alerts.{name}": [OutboxAlerter(name, alert, panel_url)] for name, alert in alerts.items()}
    return alerters if config.outbox is None else {**alerters, "outbox": [registry.relay(config.outbox)]}


def with_partition(config: Config, partition: int, partitions: int, panel_url: str) -> Connectors:
    """These must run once, so they follow the records task that owns their rule."""
    connectors = {
        f"alerts.{name}": [registry.alerter(name, alert, partition, panel_url)] for name, alert in config.alerts.items()
    }
    for name, rule in config.rules.items():
        if partition_for(name, partitions) != partition:
            continue
        target = None if rule.target is None else registry.target(name, rule.target)
        if rule.source is not None:
            connectors[f"rules.{name}.source"] = registry.source(name, rule.source, rule.settings(), target)
        if target is not None:
            connectors[f"rules.{name}.target"] = [SinkTask(target)]
        if rule.debezium is not None:
            connectors[f"rules.{name}.debezium"] = registry.gate(name, rule.debezium, reports=target is None)
    return connectors


def refuse_gates_without_kafka(config: Config) -> None:
    for name, rule in config.rules.items():
        if rule.debezium is not None and config.kafka.brokers is None:
            raise ConfigError(f"rules.{name}.debezium: needs Kafka, so start with --brokers")


def removed(config: Config, partition: int) -> Connectors:
    sources = {name for name, rule in config.rules.items() if rule.source}
    targets = {name for name, rule in config.rules.items() if rule.target or rule.debezium}
    return {"statuses": [RemovedConnectors(partition, sources, targets)]}
