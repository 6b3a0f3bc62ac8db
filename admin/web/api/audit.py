"""The audit trail, and rejected input."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Response

from ....schemas.limits import MAX_NAME_BYTES
from ..access.guards import Support
from ..queries.audit import AuditFilter
from ..queries.models import AuditDetail, AuditPage, RejectedEntry, RejectedPage
from ..queries.rejected import Owner
from .common import Paging, Reads, answer
from .errors import failures

router = APIRouter(tags=["audit"], responses=failures(400, 401, 403, 503))

Exactly = Annotated[str, Query(max_length=MAX_NAME_BYTES, description="Only entries that have exactly this.")]
Moment = Annotated[str, Query(max_length=64, description="A date, which is a whole day in UTC, or an RFC 3339 time.")]
Ref = Annotated[str, Path(max_length=64, description="The `ref` of an entry in the list.")]


async def _audit_filter(
    rule: Exactly = "",
    tenant: Exactly = "",
    actor: Exactly = "",
    action: Exactly = "",
    command_id: Exactly = "",
    since: Moment = "",
    until: Moment = "",
) -> AuditFilter:
    return AuditFilter(rule, tenant, actor, action, command_id, since, until)


AuditFiltered = Annotated[AuditFilter, Depends(_audit_filter)]


@router.get("/audit", response_model=AuditPage)
def get_audit_trail(caller: Support, reads: Reads, paging: Paging, only: AuditFiltered) -> Response:
    """Commands' answers, and actions on notices and tasks, the newest first, while `rule-outcomes` keeps them."""
    return answer(reads.audit.page(caller, only, **paging))


@router.get("/audit/{ref}", response_model=AuditDetail, responses=failures(404))
def get_audit_entry(caller: Support, reads: Reads, ref: Ref) -> Response:
    """One entry, with every id that its command named."""
    return answer(reads.audit.detail(caller, ref))


@router.get("/rejected", response_model=RejectedPage)
def list_rejected_input(
    caller: Support, reads: Reads, paging: Paging, rule: Exactly = "", tenant: Exactly = ""
) -> Response:
    """Input that could not be used, the newest first."""
    return answer(reads.rejected.page(caller, Owner(rule or None, tenant or None), **paging))


@router.get("/rejected/{ref}", response_model=RejectedEntry, responses=failures(404))
def get_rejected_input(caller: Support, reads: Reads, ref: Ref) -> Response:
    """One entry, with the whole event if its topic still has it."""
    return answer(reads.rejected.whole(caller, ref))
