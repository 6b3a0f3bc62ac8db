"""The audit trail, and rejected input."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from fastapi import Request, Response

from ..access.guards import Support
from ..api.audit import AuditFiltered, Exactly, Ref
from ..api.common import Cursor, Reads
from ..queries.audit import AuditFilter, read_moment
from ..queries.models import Backwards
from ..queries.rejected import Owner
from .forms import Mistakes
from .rendering import render
from .routing import router

_LABELS = {"since": "From", "until": "To"}
_REJECTED_ROWS = 25
_READS_FOR_A_MATCH = 4


@router.get("/audit")
def audit(request: Request, caller: Support, reads: Reads, typed: AuditFiltered, cursor: Cursor = None) -> Response:
    only, mistakes = AuditFilter(**{name: value.strip() for name, value in asdict(typed).items()}), Mistakes(_LABELS)
    for name in _LABELS:
        if text := getattr(only, name):
            with mistakes.noting():
                read_moment(name, text)
    page = None
    if not mistakes:
        with mistakes.noting():
            page = _first_with_entries(lambda at: reads.audit.page(caller, only, at), cursor)
    shown = {"page": page, "only": asdict(only), "cursor": cursor, "mistakes": mistakes}
    return render(request, caller, "audit", 400 if mistakes else 200, **shown)


@router.get("/audit/{ref}")
def audit_entry(request: Request, caller: Support, reads: Reads, ref: Ref) -> Response:
    return render(request, caller, "audit_entry", detail=reads.audit.detail(caller, ref))


@router.get("/rejected")
def rejected(
    request: Request, caller: Support, reads: Reads, rule: Exactly = "", tenant: Exactly = "", cursor: Cursor = None
) -> Response:
    only = Owner(rule.strip() or None, tenant.strip() or None)
    page = reads.rejected.page(caller, only, cursor, _REJECTED_ROWS)
    return render(request, caller, "rejected", page=page, only=only._asdict(), cursor=cursor)


@router.get("/rejected/{ref}")
def rejected_entry(request: Request, caller: Support, reads: Reads, ref: Ref) -> Response:
    return render(request, caller, "rejected_entry", entry=reads.rejected.whole(caller, ref))


def _first_with_entries(read: Callable[[str | None], Backwards[Any]], cursor: str | None) -> Backwards[Any]:
    """A filter can leave a page empty that has matches behind it."""
    for _ in range(_READS_FOR_A_MATCH):
        page = read(cursor)
        if page.entries or (cursor := page.next) is None:
            break
    return page
