"""A rule's repair page, whose forms name the batches and listings that were wrong."""

from typing import Any, Literal

from fastapi import Request, Response

from ..access import Caller
from ..access.guards import Support
from ..api.common import Name, Reads
from ..effects import matches_nothing
from ..problems import invalid
from ..queries import Queries
from .answers import Answered
from .commands import Submitted
from .forms import Mistakes, names, text, whole_number
from .rendering import render
from .routing import router

_LISTINGS_OFFERED = 10
_LABELS = {
    "repair": {
        "listings": "Suspect listings",
        "batches": "Suspect batches",
        "expected_count": "Fewest records in a healthy listing",
    },
    "restore": {"batches": "Batches"},
}
_NOTHING = {
    "repair": "no mark, waiting deletion or withdrawn record cites",
    "restore": "no record that can still be restored was withdrawn by",
}


@router.get("/rules/{rule:name}/repair")
def repair(request: Request, caller: Support, reads: Reads, rule: Name, answer: Answered) -> Response:
    return _page(request, caller, reads, rule, answer=answer, sent=None, typed={})


@router.post("/rules/{rule:name}/repair")
def review(sent: Submitted, action: Literal["repair", "restore"] = "repair") -> Response:
    """Leads to the confirmation, or back to the form if what it names matches nothing."""
    form, mistakes = sent.form, Mistakes(_LABELS[action])
    named = {name: items for name in ("listings", "batches") if (items := names(form, name))}
    fields: dict[str, Any] = dict(named)
    with mistakes.noting():
        if count := text(form, "expected_count"):
            fields["expected_count"] = whole_number("expected_count", count)
    with mistakes.noting():
        if not named:
            raise invalid("name a suspect listing or batch" if action == "repair" else "batches: name at least one")
        if matches_nothing((preview := sent.preview(action, fields)).effect):
            raise invalid("; ".join(f"{name}: {_NOTHING[action]} any of these" for name in named))
    if not mistakes:
        return sent.ask(action, fields, preview)
    typed = {name: text(form, name) for name in form} | {"listings": named.get("listings", [])}
    return _page(sent.request, sent.caller, sent.reads, sent.rule, 400, sent=action, typed=typed, mistakes=mistakes)


def _page(request: Request, caller: Caller, reads: Queries, rule: str, status: int = 200, **shown: Any) -> Response:
    view, page = reads.rules.rule(caller, rule), reads.history.listings(caller, rule, limit=_LISTINGS_OFFERED)
    accepted = [entry for entry in page.entries if entry.type == "listing.accepted"]
    return render(request, caller, "repair", status, rule=view, listings=accepted, **shown)
