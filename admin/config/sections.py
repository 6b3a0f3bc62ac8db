"""The tables of `holdback.toml`. Each connector declares its own."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Final, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator

from ...agents.configured import Configured, find_template
from ...connectors.alerts.config import AlertConfig
from ...connectors.config import LocalPath, Section
from ...connectors.outbox.config import OutboxConfig
from ...connectors.senders.config import SenderConfig
from ...connectors.targets.config import SqlTargetConfig
from ...connectors.targets.sql.scopes import check_adoptions, table_of
from ...schemas.fields import Duration, Name
from .kafka import KafkaConfig
from .rules import RuleConfig
from .templates import TemplateConfig
from .tokens import TokenConfig, check_tokens

DEFAULT_PORT: Final = 8470
MAX_PARTITIONS: Final = 256
MAX_PROCESSES: Final = 64


def _base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query or parts.username:
        raise ValueError("must be a plain URL, such as http://worker-1:8470")
    return url.rstrip("/")


_Url = Annotated[str, AfterValidator(_base_url)]


class ServerConfig(Section):
    host: Name = "127.0.0.1"
    """The address to listen on. Any but loopback needs `[tokens]`."""
    port: int = Field(default=DEFAULT_PORT, ge=0, le=65535, strict=True)
    """With 0, any free port."""
    data: LocalPath = Path("holdback-data")
    """The folder for this worker's state."""
    partitions: int | None = Field(default=None, ge=1, le=MAX_PARTITIONS, strict=True)
    """For new topics. Only a backup and a load change it."""
    processes: int = Field(default=1, ge=1, le=MAX_PROCESSES, strict=True)
    """How many workers to run behind the one port. More than 1 needs Kafka."""
    advertise_url: _Url | None = None
    """Where other workers reach this one."""
    public_url: _Url | None = None
    """Where people reach the panel, for the links in alerts."""
    log_format: Literal["text", "json"] = "text"
    """Of the log on standard error."""
    retention: Duration | None = None
    """How long the embedded log keeps a message."""

    @field_validator("retention")
    @classmethod
    def _not_zero(cls, retention: Duration | None) -> Duration | None:
        if retention is not None and retention.total_seconds() < 1:
            raise ValueError("must be at least 1s")
        return retention


class Config(Section):
    server: ServerConfig = ServerConfig()
    kafka: KafkaConfig = KafkaConfig()
    rules: dict[Name, RuleConfig] = {}
    templates: dict[Name, TemplateConfig] = {}
    senders: dict[Name, SenderConfig] = {}
    outbox: OutboxConfig | None = None
    alerts: dict[Name, AlertConfig] = {}
    tokens: dict[Name, TokenConfig] = {}

    @field_validator("rules")
    @classmethod
    def _apart(cls, rules: dict[str, RuleConfig]) -> dict[str, RuleConfig]:
        check_adoptions({name: rule.target for name, rule in rules.items() if isinstance(rule.target, SqlTargetConfig)})
        return rules

    @field_validator("tokens")
    @classmethod
    def _distinct(cls, tokens: dict[str, TokenConfig]) -> dict[str, TokenConfig]:
        check_tokens(tokens)
        return tokens

    @property
    def configured(self) -> Configured:
        """What a runtime takes as `configured`."""
        return Configured({name: rule.patch() for name, rule in self.rules.items()}, self.templates)

    def from_template(self, name: str, values: Mapping[str, str]) -> RuleConfig:
        """Raises `ValueError`, with no secret in it."""
        rule = find_template(self.templates, name).fill(values)
        if isinstance(rule.target, SqlTargetConfig):
            rule.target.share_table(self._scopes_by_table.get(table_of(rule.target), {}))
        return rule

    @cached_property
    def _scopes_by_table(self) -> dict[Hashable, dict[str, dict[str, bool | int | str]]]:
        targets = (rule.target for rule in self.rules.values())
        return {table_of(target): target.scopes for target in targets if isinstance(target, SqlTargetConfig)}
