"""From a connector's configuration to its implementation. Those with heavy libraries are imported on use."""

from ..schemas.settings import Settings
from .alerts.config import AlertConfig
from .debezium.config import DebeziumConfig
from .outbox.config import OutboxConfig
from .runtime.connector import Connector
from .runtime.sink import SinkTask
from .sources.config import SourceOptions
from .sources.listing import open_source
from .sources.tasks import CheckAnswerer, SourceReader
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
    opened = open_source(config, rule)
    reader = SourceReader(opened, settings, may_read=lambda: target is None or not target.must_adopt)
    return [SinkTask(reader), SinkTask(CheckAnswerer(opened))]


def gate(rule: str, config: DebeziumConfig, *, reports: bool = True) -> list[Connector]:
    """A rule has one target status, so a gate beside another target leaves `reports` off."""
    from .debezium.inbound import Inbound
    from .debezium.outbound import Outbound

    return [Inbound(rule, config), SinkTask(Outbound(rule, config, reports=reports))]


def alerter(name: str, config: AlertConfig, partition: int, panel_url: str) -> Connector:
    from .alerts.alerter import Alerter

    return SinkTask(Alerter(name, config, partition, panel_url))


def relay(config: OutboxConfig) -> Connector:
    from .outbox.relay import Relay

    return Relay(config)
