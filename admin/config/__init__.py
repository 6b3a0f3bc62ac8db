"""`holdback.toml`."""

from .kafka import KafkaConfig
from .loading import load_config
from .rules import RuleConfig
from .sections import DEFAULT_PORT, Config, ServerConfig

__all__ = ["DEFAULT_PORT", "Config", "KafkaConfig", "RuleConfig", "ServerConfig", "load_config"]
