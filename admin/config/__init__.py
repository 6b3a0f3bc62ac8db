"""`holdback.toml`."""

from .loading import load_config
from .rules import RuleConfig
from .sections import DEFAULT_PORT, Config, KafkaConfig, ServerConfig

__all__ = ["DEFAULT_PORT", "Config", "KafkaConfig", "RuleConfig", "ServerConfig", "load_config"]
