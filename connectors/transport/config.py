"""The keys that say how to reach a provider, for the sections of senders, alerts and targets to build on."""

import base64
import re
import ssl
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from ...schemas.fields import Duration
from ..config import LocalPath, Secret, Section
from .addresses import parse_address

_SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def _url(value: SecretStr) -> SecretStr:
    """Parsed by httpx, which sends to it. `urlsplit` accepts hosts and characters that httpx refuses."""
    import httpx

    text = value.get_secret_value().strip()
    try:
        url = httpx.URL(text)
        usable = url.scheme in ("http", "https") and 0 < (url.port or 1) < 2**16 and bool(url.host.encode("idna"))
    except (ValueError, httpx.InvalidURL):
        usable = False
    if not usable or " " in text:
        raise ValueError("must be a URL that starts with https:// or http:// and names a host")
    return SecretStr(text)


def signing_keys(secret: SecretStr) -> list[bytes]:
    """Stricter than standardwebhooks, which skips what is not base64 and so would sign with a mistyped key."""
    texts = [word.removeprefix("whsec_") for word in secret.get_secret_value().split()]
    with suppress(ValueError):
        if (keys := [base64.b64decode(text + "=" * (-len(text) % 4), validate=True) for text in texts]) and all(keys):
            return keys
    raise ValueError("must be whsec_ followed by a key in base64, such as `openssl rand -base64 32` prints")


def _signing_secret(value: SecretStr) -> SecretStr:
    signing_keys(value)
    return value


def _token(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("must be a token in ASCII with no spaces, such as xoxb-…")
    return SecretStr(text)


def _login(value: SecretStr) -> SecretStr:
    if not value.get_secret_value().isascii():
        raise ValueError("must be in ASCII")
    return value


def _address(value: str) -> str:
    parse_address(value)
    return value


Url = Annotated[Secret, AfterValidator(_url)]
MailAddress = Annotated[str, AfterValidator(_address)]
_Login = Annotated[Secret, AfterValidator(_login)]


class ProviderSection(Section):
    timeout: Duration = timedelta(seconds=15)
    """For one whole attempt, from connecting to the end of the answer."""

    @field_validator("timeout")
    @classmethod
    def _positive(cls, value: timedelta) -> timedelta:
        if not timedelta(0) < value <= timedelta(hours=1):
            raise ValueError("must be more than 0s and at most 1h")
        return value

    @property
    def timeout_s(self) -> float:
        return self.timeout.total_seconds()


class WebhookSection(ProviderSection):
    kind: Literal["webhook"] = "webhook"
    url: Url
    """Where each message is posted."""
    secret: Annotated[Secret, AfterValidator(_signing_secret)]
    """`whsec_` and a key in base64. Give two, with a space between, while replacing one."""


class SlackSection(ProviderSection):
    kind: Literal["slack"] = "slack"
    token: Annotated[Secret, AfterValidator(_token)]
    """A bot token with the scope `chat:write`."""
    api_url: Url = SecretStr("https://slack.com/api")
    """The base of Slack's Web API."""


class SmtpSection(ProviderSection):
    kind: Literal["smtp"] = "smtp"
    host: str
    """The mail server."""
    port: int | None = Field(default=None, ge=1, le=65_535, strict=True)
    """By default 587, 465 or 25, to suit `security`."""
    security: Literal["starttls", "tls", "none"] = "starttls"
    """How the connection is encrypted."""
    username: _Login | None = None
    """For a server that asks for a login."""
    password: _Login | None = None
    """Never sent unencrypted."""
    sender: MailAddress = Field(alias="from")
    """The address that mail comes from."""
    ca_file: LocalPath | None = None
    """Certificates to trust in place of the system's."""

    @property
    def effective_port(self) -> int:
        return self.port or _SMTP_PORTS[self.security]

    @field_validator("host")
    @classmethod
    def _bare_host(cls, value: str) -> str:
        if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*", value):
            raise ValueError("must be a host name or an IP address, with no scheme or port")
        return value

    @field_validator("ca_file")
    @classmethod
    def _certificates(cls, path: Path) -> Path:
        try:
            ssl.create_default_context(cafile=path)
        except OSError as error:
            raise ValueError(f"cannot read certificates in PEM format from {path}: {error.strerror}") from None
        return path

    @model_validator(mode="after")
    def _whole_login(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together")
        if self.password is not None and self.security == "none":
            raise ValueError('a password is never sent unencrypted: set security to "starttls" or "tls"')
        return self
