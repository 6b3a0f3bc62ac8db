"""From a connector's configuration to its implementation. Each is imported only when it is used."""

from ..schemas.settings import Settings
from .alerts.config import AlertConfig
from .debezium.config import DebeziumConfig
from .outbox.config import OutboxConfig
from .runtime.connector import Connector
from .runtime.sink import SinkTask
from .senders.config import SenderConfig
from .sources.config import SourceOptions
from .targets.config import SqlTargetConfig, TargetConfig
from .targets.target import Target


def target(rule: str, config: TargetConfig) -> Target:
    if isinstance(config, SqlTargetConfig):
        from .targets.sql.target import SqlTarget

        return SqlTarget(rule, config)
    from .targets.webhook import WebhookTarget

    return WebhookTarget(rule, config)


def source(rule: str, config: SourceOptions, settings: Settings, target: Target | None = None) -> list[Connector]:
    """Reads and checks run apart, so that a long read delays no check."""
    from .sources.listing import open_source
    from .sources.tasks import CheckAnswerer, SourceReader

    opened = open_source(config, rule)
    reader = SourceReader(opened, settings, may_read=lambda: target is None or not target.must_adopt)
    return [SinkTask(reader), SinkTask(CheckAnswerer(opened))]


def gate(rule: str, config: DebeziumConfig) -> list[Connector]:
    from .debezium.inbound import Inbound
    from .debezium.outbound import Outbound

    return [Inbound(rule, config), SinkTask(Outbound(rule, config))]


def alerter(name: str, config: AlertConfig, partition: int, panel_url: str) -> Connector:
    from .alerts.alerter import Alerter

    return SinkTask(Alerter(name, config, partition, panel_url))


def sender(channel: str, config: SenderConfig) -> Connector:
    from .senders.sender import Sender

    return Sender(channel, config)


def relay(config: OutboxConfig) -> Connector:
    from .outbox.relay import Relay

    return Relay(config)
