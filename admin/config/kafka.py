"""`[kafka]` in `holdback.toml`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from ...connectors.config import LocalPath, Secret, Section
from ...schemas.fields import Name
from ...schemas.topics import DEFAULT_PREFIX

_GUARANTEED = {
    "nothing is lost or written twice": (
        "acks request.required.acks enable.idempotence retries message.send.max.retries max.in.flight "
        "max.in.flight.requests.per.connection transactional.id transaction.timeout.ms delivery.report.only.error "
        "message.timeout.ms delivery.timeout.ms message.max.bytes"
    ),
    "only committed messages are read, and none is skipped": (
        "isolation.level auto.offset.reset enable.auto.commit auto.commit.enable enable.partition.eof group.id "
        "group.instance.id"
    ),
    "each rule and tenant stays on its partition": "partitioner allow.auto.create.topics",
}
_OTHER_NAMES = {"bootstrap.servers": "brokers", "metadata.broker.list": "brokers", "sasl.mechanisms": "sasl_mechanism"}
_KEYS_OF = {"OAUTHBEARER": ("sasl_oauthbearer_",), "AWS_MSK_IAM": ("sasl_aws_",)}
_OAUTH_NEEDS = ("sasl_oauthbearer_token_endpoint_url", "sasl_oauthbearer_client_id", "sasl_oauthbearer_client_secret")


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def _prefix(prefix: str) -> str:
    if not (0 < len(prefix) <= 200 and prefix.isascii() and all(char.isalnum() or char in "._-" for char in prefix)):
        raise ValueError("must be 1 to 200 letters, digits, dots, dashes and underscores")
    return prefix


_File = Annotated[LocalPath, AfterValidator(_existing)]


class KafkaConfig(Section):
    brokers: Name | None = None
    """HOST:PORT, or several with commas between. Without it, `serve` runs on the embedded log."""
    prefix: Annotated[str, AfterValidator(_prefix)] = DEFAULT_PREFIX
    """The topics are `PREFIX.records` and so on."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """A `sasl_` or `ssl_` key that this would not use is an error."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = "PLAIN"
    """How the worker logs in. AWS_MSK_IAM needs the `msk` extra."""
    sasl_username: Secret | None = None
    """Needed for PLAIN and SCRAM."""
    sasl_password: Secret | None = None
    """Needed for PLAIN and SCRAM."""
    sasl_oauthbearer_token_endpoint_url: Secret | None = None
    """For OAUTHBEARER: where OIDC client credentials are exchanged for a token."""
    sasl_oauthbearer_client_id: Secret | None = None
    """Needed for OAUTHBEARER."""
    sasl_oauthbearer_client_secret: Secret | None = None
    """Needed for OAUTHBEARER."""
    sasl_oauthbearer_scope: Name | None = None
    """The scope to ask for."""
    sasl_oauthbearer_extensions: Name | None = None
    """`NAME=VALUE` pairs for the broker, with commas between."""
    sasl_aws_region: Annotated[str, Field(pattern=r"^[a-z0-9-]{1,64}$")] | None = None
    """Needed for AWS_MSK_IAM: the cluster's region, such as `eu-west-1`."""
    ssl_ca_location: _File | None = None
    """A PEM file of certificates to trust in place of the system's."""
    ssl_certificate_location: _File | None = None
    """This client's certificate in PEM, for brokers that ask for one."""
    ssl_key_location: _File | None = None
    """That certificate's key, in PEM."""
    ssl_key_password: Secret | None = None
    """If the key is encrypted."""
    replication_factor: int | None = Field(default=None, ge=1, le=32767, strict=True)
    """For the topics that a worker creates. By default, the brokers decide."""
    librdkafka: dict[str, Secret] = {}
    """Other options, by librdkafka's names. Those on which a guarantee rests are refused."""

    @field_validator("librdkafka", mode="before")
    @classmethod
    def _tuning(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        options = _dotted(table)
        for name in options:
            if (own_key := _OTHER_NAMES.get(name, name.replace(".", "_"))) in cls.model_fields:
                raise ValueError(f"{name} has a key of its own, kafka.{own_key}")
            for guarantee, names in _GUARANTEED.items():
                if name.removeprefix("topic.") in names.split():
                    raise ValueError(f"{name} cannot be set: Holdback relies on it so that {guarantee}")
        return options

    @model_validator(mode="after")
    def _agree(self) -> Self:
        protocol = self.security_protocol
        for name in sorted(self.model_fields_set):
            # Left unused, these would mean a connection without the protection that the file seems to ask for.
            if (layer := name.partition("_")[0].upper()) in ("SASL", "SSL") and layer not in protocol:
                raise ValueError(f"{name}: has no effect unless security_protocol includes {layer}")
        mechanism = self.sasl_mechanism
        own_keys = _KEYS_OF.get(mechanism, ("sasl_username", "sasl_password"))
        for name in sorted(self.model_fields_set - {"sasl_mechanism"}):
            if name.startswith("sasl_") and not name.startswith(own_keys):
                raise ValueError(f"{name}: has no effect with the sasl_mechanism {mechanism}")
        if mechanism == "OAUTHBEARER" and (missing := [name for name in _OAUTH_NEEDS if not getattr(self, name)]):
            raise ValueError(f"sasl_mechanism: OAUTHBEARER needs {', '.join(missing)}")
        if mechanism == "AWS_MSK_IAM" and not (self.sasl_aws_region and protocol == "SASL_SSL"):
            raise ValueError("sasl_mechanism: AWS_MSK_IAM needs sasl_aws_region, and the security_protocol SASL_SSL")
        if "SASL" in protocol and mechanism not in _KEYS_OF and not (self.sasl_username and self.sasl_password):
            raise ValueError(f"security_protocol: {protocol} needs sasl_username and sasl_password")
        if self.ssl_key_location and not self.ssl_certificate_location:
            raise ValueError("ssl_key_location: needs ssl_certificate_location")
        return self

    def options(self) -> dict[str, str]:
        """As librdkafka names them."""
        unused = {"brokers", "prefix", "replication_factor", "librdkafka"}
        unused |= set() if "SASL" in self.security_protocol else {"sasl_mechanism"}
        own = {name.replace("_", "."): value for name, value in self if name not in unused}
        if self.sasl_mechanism == "OAUTHBEARER":
            own["sasl.oauthbearer.method"] = "oidc"
        return {
            name: value.get_secret_value() if isinstance(value, SecretStr) else str(value)
            for name, value in (self.librdkafka | own).items()
            if value not in (None, "PLAINTEXT")
        }


def _dotted(table: dict[str, Any], above: str = "") -> dict[str, Any]:
    """To TOML, `linger.ms = 5` without quotes is a table inside a table."""
    options: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            options |= _dotted(value, f"{above}{name}.")
        else:
            options[above + name] = str(value).lower() if isinstance(value, bool | int | float) else value
    return options
