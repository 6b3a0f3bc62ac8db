"""Which connectors a configuration declares, and where each of them runs."""

from functools import partial

from ...connectors.runtime.connector import Connector
from ...connectors.runtime.supervisor import Makers
from ...schemas.topics import partition_for
from ..config import Config, RuleConfig
from ..errors import ConfigError


def on_every_worker(config: Config) -> Makers:
    """These share their work with their twins on other workers."""
    makers: Makers = {f"senders.{name}": partial(sender.connector, name) for name, sender in config.senders.items()}
    if config.outbox is not None:
        makers["outbox"] = config.outbox.connector
    return makers


def with_partition(config: Config, partition: int, partitions: int, panel_url: str) -> Makers:
    """These must run once, so they follow the records task that owns their rule."""
    makers: Makers = {
        f"alerts.{name}": partial(alert.connector, name, partition, panel_url) for name, alert in config.alerts.items()
    }
    for name, rule in config.rules.items():
        if partition_for(name, partitions) != partition:
            continue
        if rule.source is not None:
            makers[f"rules.{name}.source"] = partial(_source, name, rule)
        if rule.target is not None:
            makers[f"rules.{name}.target"] = partial(rule.target.connector, name)
        if rule.debezium is not None:
            makers[f"rules.{name}.debezium"] = partial(rule.debezium.connector, name)
    return makers


def refuse_gates_without_kafka(config: Config) -> None:
    for name, rule in config.rules.items():
        if rule.debezium is not None and config.kafka.brokers is None:
            raise ConfigError(f"rules.{name}.debezium: needs Kafka, so start with --brokers")


def _source(name: str, rule: RuleConfig) -> Connector:
    assert rule.source is not None
    source = rule.source.connector(name, rule.settings())
    # A target that adopts its table sends a listing too, and two open listings would abandon each other.
    return source if rule.target is None else rule.target.connector(name).ahead_of(source)
