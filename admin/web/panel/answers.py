"""What a command did, on the page that follows it."""

from typing import Annotated

from fastapi import Depends, Query

from ....agents.records.views import CommandView
from ..access import Caller
from ..access.guards import Anyone
from ..api.common import Name, Reads
from ..problems import Problem
from ..queries import Queries
from ..queries.audit import AuditFilter
from ..queries.state_queries import CommandQuery


def _answer(
    caller: Anyone, reads: Reads, rule: Name, answer: Annotated[str, Query(max_length=64)] = ""
) -> CommandView | None:
    """`?answer=` is only a `command_id`. The text comes from the ledger, so that a link cannot forge it."""
    if not (answer and caller.is_support):
        return None
    try:
        command = reads.router.ask(caller, CommandQuery(key=rule, command_id=answer))
    except Problem as problem:
        if problem.status != 404:
            raise
        return None
    if command.result and command.result.effect.already_withdrawn:
        command.details["ids"] = _all_ids(caller, reads, rule, answer)
    return command


def _all_ids(caller: Caller, reads: Queries, rule: str, command_id: str) -> list[str]:
    """For the button that restores them. Empty if they are no longer all known."""
    for entry in reads.audit.page(caller, AuditFilter(rule=rule, command_id=command_id), limit=1).entries:
        if (detail := reads.audit.detail(caller, entry.ref)).whole:
            return list(detail.entry.details["ids"])
    return []


Answered = Annotated[CommandView | None, Depends(_answer)]
