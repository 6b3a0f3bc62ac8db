"""Issuing a command from a form, and the confirmation page that comes before a risky one.

No command leaves the panel without `at_most`. It holds the figures that the confirmation showed, or else zeros.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import Depends, Request, Response

from ....agents.records.views.preview import Preview
from ....schemas.jsontext import dumps
from ....schemas.rule_outcomes import Effect
from .. import effects
from ..access.guards import Support
from ..api.common import Name, Reads, Writes
from ..paths import path
from ..problems import Problem, invalid
from .forms import JSON_FIELDS, Posted, command_fields, text, whole_number, with_note_and_id
from .rendering import local, render, see_other, with_query
from .routing import router

RiskyAction = Literal["release", "keep", "discard", "restore", "merge", "verify", "rebuild", "reset_versions"]

_MAY_DESTROY_UNASKED = ("release", "discard", "resume", "rule.put")


@dataclass
class Submission:
    """A form about one rule, from someone who may issue commands."""

    request: Request
    caller: Support
    reads: Reads
    writes: Writes
    rule: Name
    form: Posted

    @property
    def back(self) -> str:
        return local(text(self.form, "back"), path("rules", self.rule))

    def preview(self, action: str, fields: dict[str, Any]) -> Preview:
        return self.writes.preview(self.caller, self.rule, action, fields)

    def ask(self, action: str, fields: dict[str, Any], preview: Preview, *, changed: bool = False) -> Response:
        """The confirmation page. `changed` says that the last one's figures were overtaken."""
        view, effect = self.reads.rules.rule(self.caller, self.rule), preview.effect
        if action in ("verify", "rebuild") and view.target is None:
            raise Problem(409, "no_target", "the rule has no target that reports to Holdback")
        fields = fields | {"at_most": effects.promise(effect)}
        if "where" in fields:
            fields["count"] = effects.chosen_count(effect)
        carried = {name: dumps(value).decode() if name in JSON_FIELDS else value for name, value in fields.items()}
        shown = {"rule": view, "action": action, "fields": fields, "carried": carried, "preview": preview}
        shown |= {"back": self.back, "ticked": "choosing" in self.form, "note": text(self.form, "note")}
        return render(self.request, self.caller, "confirm", 409 if changed else 200, **shown, changed=changed)

    def issue(self, action: str, fields: dict[str, Any]) -> Response:
        """Asks first if it would destroy what no page has announced, and again if it would now destroy more."""
        if "at_most" not in fields:
            # If the preview is refused, the command's own answer says why. For a double click, that is the first one.
            with suppress(Problem):
                preview = self.preview(action, fields) if action in _MAY_DESTROY_UNASKED else None
                if preview is not None and effects.destroys(preview.effect):
                    return self.ask(action, fields, preview)
            fields = fields | {"at_most": effects.promise(Effect())}
        try:
            answer = self.writes.issue(self.caller, self.rule, action, with_note_and_id(self.form, action, fields))
        except Problem as problem:
            reason = problem.body.reason
            if reason == "exceeds_at_most" or (reason == "count_mismatch" and "where" in fields):
                return self.ask(action, fields, self.preview(action, fields), changed=True)
            raise
        return see_other(with_query(self.back, answer=answer.command_id))

    def fields(self, action: str) -> dict[str, Any]:
        fields = command_fields(self.form)
        if "stop_id" in fields:
            self.request.state.stop_id = fields["stop_id"]
        if "ids" in fields and action == "release":
            fields["count"] = len(fields["ids"])
        elif "ids" in fields and action != "withdraw":
            # Chosen records can be kept, or restored, though their hold has ended meanwhile.
            fields = {name: fields[name] for name in ("ids", "at_most") if name in fields}
        return fields


Submitted = Annotated[Submission, Depends()]


@router.post("/rules/{rule:name}/confirm/{action}")
def confirm(sent: Submitted, action: RiskyAction) -> Response:
    """Changes nothing. `stop_id` and `count` come from the form, so that nobody confirms a hold they have not seen."""
    fields = sent.fields(action)
    if "field" not in sent.form:
        fields |= {"count": 0} if "where" in fields else {}
        return sent.ask(action, fields, sent.preview(action, fields))
    if not (name := text(sent.form, "field")):
        raise invalid("no field is named: type one first")
    for value in effects.readings(text(sent.form, "value")):
        fields |= {"where": {"field": name, "value": value}, "count": 0}
        if not effects.matches_nothing((preview := sent.preview(action, fields)).effect):
            break
    return sent.ask(action, fields, preview)


@router.post("/rules/{rule:name}/commands/{action}")
def issue(sent: Submitted, action: str) -> Response:
    if action == "rule.delete":
        return see_other(path("rules", sent.rule, "delete"))
    fields = sent.fields(action)
    if (typed := text(sent.form, "most_withdrawn")) and "at_most" in fields:
        fields["at_most"]["withdrawn"] = whole_number("The most that may be withdrawn", typed)
    return sent.issue(action, fields)
