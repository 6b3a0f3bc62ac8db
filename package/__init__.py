"""Holdback makes taking things back safe.

These names, and those in `holdback.events` and `holdback.outcomes`, are public. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .client.client import Client
    from .client.outbox.writer import Outbox
    from .schemas.rejections import InputError
    from .schemas.topics import Topic
    from .streams.bus import DeliveryError, PositionLost
    from .streams.driver import Driver
    from .tables.errors import StateError

__all__ = ["Client", "DeliveryError", "Driver", "InputError", "Outbox", "PositionLost", "StateError", "Topic"]

# Loaded on first use, so that a producer does not import RocksDB, nor `holdback run` SQLAlchemy.
_HOMES = {
    "Client": ".client.client",
    "DeliveryError": ".streams.bus",
    "Driver": ".streams.driver",
    "InputError": ".schemas.rejections",
    "Outbox": ".client.outbox.writer",
    "PositionLost": ".streams.bus",
    "StateError": ".tables.errors",
    "Topic": ".schemas.topics",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__() -> list[str]:
        return __all__
