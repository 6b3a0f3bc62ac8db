"""Which changes to the configuration file a running worker can take."""

import logging

from ..config import Config
from ..errors import ConfigError
from . import wiring

logger = logging.getLogger(__name__)

_NEED_A_RESTART = ("server", "kafka", "outbox")


def reloadable(running: Config, read: Config) -> Config:
    """`read`, with the tables that need a restart as they are in `running`. Raises `ConfigError`."""
    if running.tokens and not read.tokens:
        raise ConfigError("tokens: the file has none left, and going without them needs a restart")
    config = read.model_copy(update={name: getattr(running, name) for name in _NEED_A_RESTART})
    wiring.refuse_gates_without_kafka(config)
    if changed := [key for table in _NEED_A_RESTART for key in _changed_keys(table, running, read)]:
        logger.warning("These changes take effect only after a restart: %s.", ", ".join(changed))
    return config


def _changed_keys(table: str, running: Config, read: Config) -> list[str]:
    before, after = getattr(running, table), getattr(read, table)
    if before is None or after is None:
        return [] if before is after else [table]
    return [f"{table}.{key}" for key, value in after if value != getattr(before, key)]
