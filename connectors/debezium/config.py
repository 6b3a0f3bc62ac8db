"""The table `[rules.NAME.debezium]`."""

import re
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from ...schemas.fields import Duration
from ..config import Secret, Section


def _topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise ValueError("must be the name of one Kafka topic: up to 249 letters, digits, dots, dashes and underscores")
    return name


def _placeholder(text: str) -> str:
    if not text or (text.startswith("hex:") and not re.fullmatch(r"hex:([0-9A-Fa-f]{2})+", text)):
        raise ValueError("must be Debezium's unavailable.value.placeholder: text, or hex: and pairs of hex digits")
    return text


TopicName = Annotated[str, AfterValidator(_topic)]


class Format(Section):
    """What cannot be told about a topic's records by looking at them."""

    flattened: bool = False
    """Take any object that is not a change event for a row, even if it lacks `__deleted` and the key's columns."""
    schema_registry: Secret | None = None
    """The URL of the Schema Registry, for Avro. It may hold `user:password@`."""
    schema_registry_options: dict[str, Secret] = {}
    """Further settings of confluent-kafka's Schema Registry client, such as `ssl.ca.location`."""

    @model_validator(mode="after")
    def _registry_is_usable(self) -> Self:
        if self.schema_registry is None:
            if self.schema_registry_options:
                raise ValueError("schema_registry_options needs schema_registry")
        elif not self.schema_registry.get_secret_value().startswith(("http://", "https://")):
            raise ValueError("schema_registry must be a URL that begins with http:// or https://")
        return self


class DebeziumConfig(Format):
    raw: TopicName = Field(alias="from")
    """The topic that Debezium writes."""
    to: TopicName
    """The topic that the sink reads."""
    max_skew: Duration = timedelta(milliseconds=500)
    """How long a record waits for earlier ones that are still on their way to other partitions."""
    unavailable_value_placeholder: Annotated[str, AfterValidator(_placeholder)] = "__debezium_unavailable_value"
    """Debezium's `unavailable.value.placeholder`, which stands for a large column that an update did not change."""

    @model_validator(mode="after")
    def _is_no_loop(self) -> Self:
        if self.raw == self.to:
            raise ValueError(
                f"from and to are both {self.to}, so the gate would read what it writes. "
                f"Point Debezium at a topic of its own, such as raw.{self.to}"
            )
        return self

    def placeholder(self) -> bytes:
        text = self.unavailable_value_placeholder
        return bytes.fromhex(text.removeprefix("hex:")) if text.startswith("hex:") else text.encode()

    def settings(self) -> dict[str, Any]:
        """The rule settings that a gate implies, unless the file says otherwise."""
        return {"allow_moves": True}
