"""`[tokens.NAME]` in `holdback.toml`."""

import re
from collections.abc import Mapping
from typing import Literal, Self

from pydantic import SecretStr, field_validator, model_validator

from ...connectors.config import Secret, Section
from ...schemas.fields import Name

Role = Literal["support", "viewer", "producer"]

_MIN_CHARACTERS = 16


class TokenConfig(Section):
    """One caller of the API. The table's name is the `actor` of its commands."""

    token: Secret
    """At least 16 printable ASCII characters, and unique."""
    role: Role
    """What the caller may see and do."""
    rules: list[Name] = []
    """For a producer: the rules that it may send to. A final `*` stands for any ending."""
    tenants: list[Name] = []
    """For a producer: the tenants that it may send to and read. A final `*` stands for any ending."""

    @field_validator("token")
    @classmethod
    def _usable(cls, token: SecretStr) -> SecretStr:
        # A secret that comes from a file often ends in a newline, which no header can carry.
        text = token.get_secret_value().strip()
        if len(text) < _MIN_CHARACTERS:
            raise ValueError(f"must be at least {_MIN_CHARACTERS} characters: try `openssl rand -hex 24`")
        if not re.fullmatch("[!-~]+", text):
            raise ValueError("must be printable ASCII without spaces")
        return SecretStr(text)

    @model_validator(mode="after")
    def _confined(self) -> Self:
        if self.role == "producer" and not (self.rules or self.tenants):
            raise ValueError('a producer needs rules or tenants; ["*"] stands for all')
        if self.role != "producer" and (self.rules or self.tenants):
            raise ValueError(f"rules and tenants confine only a producer, and this token's role is {self.role}")
        return self


def check_tokens(tokens: Mapping[str, TokenConfig]) -> None:
    """Raises `ValueError` if two names share a token, which then could not identify the caller."""
    owners: dict[str, str] = {}
    for name, config in tokens.items():
        if (first := owners.setdefault(config.token.get_secret_value(), name)) != name:
            raise ValueError(f"{first} and {name} have the same token: give each its own")
