"""Which connectors a configuration declares."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from ...connectors import registry
from ...connectors.alerts.outbox import OutboxAlerter
from ...connectors.runtime.connector import Connector
from ...connectors.runtime.sink import SinkTask
from ...connectors.senders.sender import Sender
from ...connectors.targets.config import SqlTargetConfig
from ...connectors.targets.target import Target
from ..config import Config, RuleConfig
from ..errors import ConfigError


class Plan(NamedTuple):
    """One entry of `Connectors`, not yet made."""

    made_of: object
    """One that runs is started again only if this has changed."""
    make: Callable[[], Sequence[Connector]]


Plans = dict[str, Plan]


def senders(config: Config) -> Plans:
    """These share their work with the same senders on other workers."""
    return {f"senders.{name}": _plan(each, Sender, name, each) for name, each in config.senders.items()}


def outbox(config: Config, panel_url: str) -> Plans:
    """A worker with no relay has the alerts too, since its tasks wait for another worker's."""
    alerts = {name: alert for name, alert in config.alerts.items() if alert.rules is None}
    plans = {f"alerts.{name}": _plan(each, OutboxAlerter, name, each, panel_url) for name, each in alerts.items()}
    return plans if config.outbox is None else {**plans, "outbox": _plan(config.outbox, registry.relay, config.outbox)}


def alerts(config: Config, partition: int, panel_url: str) -> Plans:
    """These follow a records task."""
    return {
        f"alerts.{name}": _plan(alert, registry.alerter, name, alert, partition, panel_url)
        for name, alert in config.alerts.items()
    }


def of_rule(name: str, rule: RuleConfig) -> Plans:
    """These must run once, so they follow the records task that owns their rule."""
    source, settings, plans = rule.source, rule.settings(), {}
    source_parts: object = source, settings.refresh, settings.checks
    target_parts: object = rule.target and dict(rule.target), source and source.fold_case
    adopts = isinstance(rule.target, SqlTargetConfig) and rule.target.adopt
    if adopts:  # The source waits for that very target, so they start together.
        source_parts = target_parts = source_parts, target_parts

    @cache
    def target() -> Target:
        assert rule.target is not None
        return registry.target(name, rule.target)

    if source is not None:
        plans["source"] = Plan(
            source_parts, lambda: registry.source(name, source, settings, target() if adopts else None)
        )
    if rule.target is not None:
        plans["target"] = Plan(target_parts, lambda: [SinkTask(target())])
    if rule.debezium is not None:
        reports = rule.target is None
        plans["debezium"] = Plan((rule.debezium, reports), partial(registry.gate, name, rule.debezium, reports=reports))
    return {f"rules.{name}.{key}": plan for key, plan in plans.items()}


def refuse_gates_without_kafka(config: Config) -> None:
    for name, rule in config.rules.items():
        if rule.debezium is not None and config.kafka.brokers is None:
            raise ConfigError(f"rules.{name}.debezium: needs Kafka, so start with --brokers")


def _plan(made_of: object, make: Callable[..., Connector], *arguments: object) -> Plan:
    return Plan(made_of, lambda: [make(*arguments)])
