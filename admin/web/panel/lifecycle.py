"""Adding a rule from a template, and deleting one."""

from fastapi import Request, Response

from ..access.guards import Support
from ..api.common import Name, Reads, Writes
from ..paths import path
from ..problems import Problem
from .forms import Posted, text, with_note_and_id
from .rendering import render, see_other, with_query
from .routing import router


@router.get("/templates")
def templates(request: Request, caller: Support, writes: Writes) -> Response:
    return render(request, caller, "add_rule", page=writes.templates.all(caller), typed={}, refusal=None)


@router.post("/templates")
def add_rule(request: Request, caller: Support, writes: Writes, form: Posted) -> Response:
    rule, page = text(form, "rule"), writes.templates.all(caller)
    variables = {name.removeprefix("variable."): text(form, name) for name in form if name.startswith("variable.")}
    fields = {"template": text(form, "template"), "variables": variables, "existing": "existing" in form}
    try:
        answer = writes.issue(caller, rule, "rule.add", with_note_and_id(form, "rule.add", fields))
    except Problem as problem:
        if problem.status not in (400, 409, 413):
            raise
        typed = {name: text(form, name) for name in form}
        return render(request, caller, "add_rule", problem.status, page=page, typed=typed, refusal=problem.body.message)
    return see_other(with_query(path("rules", rule), answer=answer.command_id))


@router.get("/rules/{rule:name}/delete")
def confirm_deletion(request: Request, caller: Support, reads: Reads, rule: Name) -> Response:
    return render(request, caller, "delete_rule", rule=reads.rules.rule(caller, rule), wrong=False)


@router.post("/rules/{rule:name}/delete")
def delete_rule(request: Request, caller: Support, reads: Reads, writes: Writes, rule: Name, form: Posted) -> Response:
    if text(form, "name") != rule.strip():
        return render(request, caller, "delete_rule", 400, rule=reads.rules.rule(caller, rule), wrong=True)
    writes.issue(caller, rule, "rule.delete", with_note_and_id(form, "rule.delete", {}))
    return see_other("/rules")
