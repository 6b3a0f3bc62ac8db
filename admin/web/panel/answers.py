"""The answer to a command, on the page that follows it."""

from typing import Annotated

from fastapi import Depends, Query

from ....schemas.rule_outcomes import Applied, Refused
from ..access.guards import Anyone
from ..api.common import Name, Reads

_RECENT_COMMANDS = 20


def _answer(
    caller: Anyone, reads: Reads, rule: Name, answer: Annotated[str, Query(max_length=64)] = ""
) -> Applied | Refused | None:
    """`?answer=` is only a `command_id`. The text comes from the audit trail, so that a link cannot forge it."""
    if not (answer and caller.is_support):
        return None
    entries = reads.history.audit(caller, rule, limit=_RECENT_COMMANDS).entries
    return next((entry for entry in entries if entry.command_id == answer), None)


Answered = Annotated[Applied | Refused | None, Depends(_answer)]
