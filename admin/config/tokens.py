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
    """The rules that it covers. A final `*` stands for any ending. With neither list, support and viewers cover all."""
    tenants: list[Name] = []
    """The tenants that it covers, likewise."""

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
        if self.role == "viewer" and self.tenants:
            raise ValueError("a viewer sees no tenant's notices, so leave out tenants")
        return self


def check_tokens(tokens: Mapping[str, TokenConfig]) -> None:
    """Raises `ValueError` if two names share a token, which then could not identify the caller."""
    owners: dict[str, str] = {}
    for name, config in tokens.items():
        if (first := owners.setdefault(config.token.get_secret_value(), name)) != name:
            raise ValueError(f"{first} and {name} have the same token: give each its own")
