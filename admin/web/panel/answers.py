"""The answer to a command, on the page that follows it."""

from typing import Annotated

from fastapi import Depends, Query

from ....schemas.rule_outcomes import Applied, Refused
from ..access.guards import Anyone
from ..api.common import Ask, Name

_RECENT_COMMANDS = 20


def _answer(
    caller: Anyone, ask: Ask, rule: Name, answer: Annotated[str, Query(max_length=64)] = ""
) -> Applied | Refused | None:
    """The address names only the command. Its words come from the audit trail, so a link cannot forge them."""
    if not (answer and caller.is_support):
        return None
    entries = ask.rules.audit(caller, rule=rule, limit=_RECENT_COMMANDS).entries
    return next((entry for entry in entries if entry.command_id == answer), None)


Answered = Annotated[Applied | Refused | None, Depends(_answer)]
