"""The answer to a command, on the page that follows it."""

from typing import Annotated

from fastapi import Depends, Query

from ....schemas.rule_outcomes import Applied, Refused
from ..access.guards import Anyone
from ..api.common import Name, Reads
from ..queries.audit import AuditFilter


def _answer(
    caller: Anyone, reads: Reads, rule: Name, answer: Annotated[str, Query(max_length=64)] = ""
) -> Applied | Refused | None:
    """`?answer=` is only a `command_id`. The text comes from the audit trail, so that a link cannot forge it."""
    if not (answer and caller.is_support):
        return None
    entries = reads.audit.page(caller, AuditFilter(rule=rule, command_id=answer), limit=1).entries
    return next((entry for entry in entries if isinstance(entry, Applied | Refused)), None)


Answered = Annotated[Applied | Refused | None, Depends(_answer)]
