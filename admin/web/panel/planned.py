"""The page on which support announces a clear-out, or withdraws records at once."""

from datetime import UTC, datetime
from typing import Any, Literal

from fastapi import Request, Response

from ....schemas.times import format_time, to_ms
from ..access.guards import Support
from ..api.common import Name, Reads, Search
from ..problems import invalid
from .answers import Answered
from .commands import Submitted
from .forms import Mistakes, duration, names, text, whole_number
from .rendering import render
from .routing import router

_LABELS = {"count": "How many deletions", "within": "Within", "until": "Within", "ids": "Ids", "note": "Note"}


@router.get("/rules/{rule:name}/withdraw")
def forms(request: Request, caller: Support, reads: Reads, rule: Name, answer: Answered, id: Search = "") -> Response:
    return render(
        request, caller, "withdraw", rule=reads.rules.rule(caller, rule), answer=answer, typed={"typed_ids": id}
    )


@router.post("/rules/{rule:name}/withdraw")
def review(sent: Submitted, action: Literal["withdraw", "expect"] = "withdraw") -> Response:
    form, mistakes = sent.form, Mistakes(_LABELS)
    fields: dict[str, Any] = {}
    if action == "expect":
        with mistakes.noting():
            fields["count"] = whole_number("count", text(form, "count"))
        with mistakes.noting():
            fields["until"] = format_time(to_ms(datetime.now(UTC) + duration("within", text(form, "within"))))
    else:
        fields = {"ids": names(form, "ids")} | {flag: True for flag in ("block", "erase") if flag in form}
        with mistakes.noting():
            if not fields["ids"]:
                raise invalid("ids: name at least one")
    with mistakes.noting():
        if not mistakes:
            return sent.ask(action, fields, sent.preview(action, fields))
    view, typed = sent.reads.rules.rule(sent.caller, sent.rule), {name: text(form, name) for name in form}
    return render(sent.request, sent.caller, "withdraw", 400, rule=view, typed=typed, mistakes=mistakes)
