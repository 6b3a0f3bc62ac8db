"""Prints a line whenever a rule's state or counts change."""

from contextlib import suppress

from holdback import Client, Topic
from holdback.outcomes import RuleDeleted, RuleState

lines: dict[str, str] = {}
with Client.kafka("127.0.0.1:9092") as client, suppress(KeyboardInterrupt):
    for latest in client.outcomes(Topic.RULE_STATES):
        if isinstance(latest, RuleDeleted) and lines.pop(latest.rule, None):
            print(f"{latest.rule}: deleted", flush=True)
        elif isinstance(latest, RuleState):
            line = f"{latest.rule}: {latest.state}, {latest.counts.known} known, {latest.counts.held} held"
            if lines.get(latest.rule) != line:
                lines[latest.rule] = line
                print(line, flush=True)
