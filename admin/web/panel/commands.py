"""Issuing a command from a form, and the page that first spells out a weighty one."""

from typing import Literal

from fastapi import Request, Response

from ..access.guards import Support
from ..api.common import Ask, Name, Writes
from ..paths import path
from ..problems import Problem, invalid
from .forms import Posted, command_fields, signed_off, text
from .rendering import local, render, see_other, with_query
from .routing import page_router

router = page_router()

Weighty = Literal["release", "keep", "discard", "restore", "merge"]

# One of each set must be given.
_NEEDS: dict[Weighty, list[set[str]]] = {
    "release": [{"stop_id"}, {"count", "ids"}],
    "keep": [{"stop_id", "ids"}],
    "discard": [{"stop_id"}],
    "restore": [{"ids", "batches", "stop_id"}],
    "merge": [{"survivor"}, {"duplicate"}],
}


@router.post("/rules/{rule:name}/confirm/{action}")
def confirm(request: Request, caller: Support, ask: Ask, rule: Name, action: Weighty, form: Posted) -> Response:
    """Changes nothing. The stop and its count pass through from the page that was read, never from a newer hold."""
    fields = command_fields(form)
    for names in _NEEDS[action]:
        if not names & fields.keys():
            raise invalid(f"the form needs {' or '.join(sorted(names))}")
    if action == "release" and "ids" in fields:
        fields["count"] = len(fields["ids"])
    stop = None
    if action != "restore" and "stop_id" in fields:
        stop = ask.rules.stop(caller, rule, fields["stop_id"])
        if stop.hold is None:
            raise Problem(409, "stale_stop", f"stop {stop.stop_id} is not an open hold")
    view, back = ask.rules.rule(caller, rule), local(text(form, "back"), path("rules", rule))
    return render(request, caller, "confirm", rule=view, stop=stop, action=action, fields=fields, back=back)


@router.post("/rules/{rule:name}/commands/{action}")
def issue(caller: Support, writes: Writes, rule: Name, action: str, form: Posted) -> Response:
    answer = writes.issue(caller, rule, action, signed_off(form, action, command_fields(form)))
    return see_other(with_query(local(text(form, "back"), path("rules", rule)), answer=answer.command_id))
