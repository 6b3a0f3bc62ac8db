"""The names of connectors' consumer groups. Positions are stored under them, so none may ever change."""

from typing import Literal

Job = Literal["source", "target", "sync", "sender", "alerts", "gate-in", "gate-out"]


def group_name(job: Job, name: str) -> str:
    """`name` is that of the rule, the channel or the destination. Kafka's groups also get the topics' prefix."""
    return f"{job}.{name}"
