"""The tables of `holdback.toml`. Each connector declares its own."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Final, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from ...agents.configured import Configured, find_template
from ...connectors.alerts.config import AlertConfig
from ...connectors.config import LocalPath, Secret, Section
from ...connectors.outbox.config import OutboxConfig
from ...connectors.senders.config import SenderConfig
from ...connectors.targets.config import SqlTargetConfig
from ...connectors.targets.sql.scopes import check_adoptions, table_of
from ...schemas.fields import Duration, Name
from ...schemas.topics import DEFAULT_PREFIX
from .rules import RuleConfig
from .templates import TemplateConfig
from .tokens import TokenConfig, check_tokens

DEFAULT_PORT: Final = 8470
MAX_PARTITIONS: Final = 256


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def _base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query or parts.username:
        raise ValueError("must be a plain URL, such as http://worker-1:8470")
    return url.rstrip("/")


def _prefix(prefix: str) -> str:
    if not (0 < len(prefix) <= 200 and prefix.isascii() and all(char.isalnum() or char in "._-" for char in prefix)):
        raise ValueError("must be 1 to 200 letters, digits, dots, dashes and underscores")
    return prefix


_File = Annotated[LocalPath, AfterValidator(_existing)]
_Url = Annotated[str, AfterValidator(_base_url)]


class ServerConfig(Section):
    host: Name = "127.0.0.1"
    """The address to listen on. Any but loopback needs `[tokens]`."""
    port: int = Field(default=DEFAULT_PORT, ge=0, le=65535, strict=True)
    """With 0, any free port."""
    data: LocalPath = Path("holdback-data")
    """The folder for this worker's state."""
    partitions: int | None = Field(default=None, ge=1, le=MAX_PARTITIONS, strict=True)
    """Fixed when the topics are created."""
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


class KafkaConfig(Section):
    brokers: Name | None = None
    """HOST:PORT, or several with commas between. Without it, `serve` runs on the embedded log."""
    prefix: Annotated[str, AfterValidator(_prefix)] = DEFAULT_PREFIX
    """The topics are `PREFIX.records` and so on."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """A `sasl_` or `ssl_` key that this would not use is an error."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    """How the user name and password are presented."""
    sasl_username: Secret | None = None
    """Needed for SASL."""
    sasl_password: Secret | None = None
    """Needed for SASL."""
    ssl_ca_location: _File | None = None
    """A PEM file of certificates to trust in place of the system's."""
    ssl_certificate_location: _File | None = None
    """This client's certificate in PEM, for brokers that ask for one."""
    ssl_key_location: _File | None = None
    """That certificate's key, in PEM."""
    ssl_key_password: Secret | None = None
    """If the key is encrypted."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        protocol = self.security_protocol
        for name in sorted(self.model_fields_set):
            # Left unused, these would mean a connection without the protection that the file seems to ask for.
            if (layer := name.partition("_")[0].upper()) in ("SASL", "SSL") and layer not in protocol:
                raise ValueError(f"{name}: has no effect unless security_protocol includes {layer}")
        if "SASL" in protocol and not (self.sasl_username and self.sasl_password):
            raise ValueError(f"security_protocol: {protocol} needs sasl_username and sasl_password")
        if self.ssl_key_location and not self.ssl_certificate_location:
            raise ValueError("ssl_key_location: needs ssl_certificate_location")
        return self

    def options(self) -> dict[str, str]:
        """As librdkafka names them."""
        unused = {"brokers", "prefix"} | (set() if "SASL" in self.security_protocol else {"sasl_mechanism"})
        return {
            name.replace("_", "."): value.get_secret_value() if hasattr(value, "get_secret_value") else str(value)
            for name, value in self
            if name not in unused and value not in (None, "PLAINTEXT")
        }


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
