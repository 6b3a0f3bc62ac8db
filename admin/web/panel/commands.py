"""Issuing a command from a form, and the confirmation page that comes before a risky one."""

from typing import Literal

from fastapi import Request, Response

from ..access.guards import Support
from ..api.common import Name, Reads, Writes
from ..paths import path
from ..problems import Problem, invalid
from .forms import Posted, command_fields, text, with_note_and_id
from .rendering import local, render, see_other, with_query
from .routing import router

RiskyAction = Literal["release", "keep", "discard", "restore", "merge", "verify", "rebuild"]

# The form must have at least one field of each set.
_NEEDS: dict[RiskyAction, list[set[str]]] = {
    "release": [{"stop_id"}, {"count", "ids"}],
    "keep": [{"stop_id", "ids"}],
    "discard": [{"stop_id"}],
    "restore": [{"ids", "batches", "stop_id"}],
    "merge": [{"survivor"}, {"duplicate"}],
    "verify": [],
    "rebuild": [],
}


@router.post("/rules/{rule:name}/confirm/{action}")
def confirm(request: Request, caller: Support, reads: Reads, rule: Name, action: RiskyAction, form: Posted) -> Response:
    """Changes nothing. `stop_id` and `count` come from the form, so that nobody confirms a hold they have not seen."""
    fields = command_fields(form)
    for names in _NEEDS[action]:
        if not names & fields.keys():
            raise invalid(f"the form needs {' or '.join(sorted(names))}")
    if action == "release" and "ids" in fields:
        fields["count"] = len(fields["ids"])
    stop = None
    if action != "restore" and "stop_id" in fields:
        stop = reads.rules.stop(caller, rule, fields["stop_id"])
        if stop.hold is None:
            raise Problem(409, "stale_stop", f"stop {stop.stop_id} is not an open hold")
    view, back = reads.rules.rule(caller, rule), local(text(form, "back"), path("rules", rule))
    if action in ("verify", "rebuild") and view.target is None:
        raise Problem(409, "no_target", "the rule has no target that reports to Holdback")
    return render(
        request,
        caller,
        "confirm",
        rule=view,
        stop=stop,
        action=action,
        fields=fields,
        back=back,
        ticked="choosing" in form,
    )


@router.post("/rules/{rule:name}/commands/{action}")
def issue(caller: Support, writes: Writes, rule: Name, action: str, form: Posted) -> Response:
    answer = writes.issue(caller, rule, action, with_note_and_id(form, action, command_fields(form)))
    return see_other(with_query(local(text(form, "back"), path("rules", rule)), answer=answer.command_id))
