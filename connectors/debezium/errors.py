"""Why a gate cannot go on. Nothing is lost: it starts again from its committed positions."""

from ..runtime.errors import ConnectorError, Outage


class GateError(ConnectorError):
    """A person has to put something right, and the message says what."""


class RegistryUnavailable(GateError, Outage):
    """The record may well be sound, so it must be read again later, not rejected."""
