"""The fields that producers send and Holdback ignores."""

from fastapi import Request, Response

from ..access.guards import Anyone
from ..api.common import Reads
from ..queries.unknown_fields import unknown_fields
from .rendering import render
from .routing import router


@router.get("/unknown-fields")
def unknown_fields_page(request: Request, caller: Anyone, reads: Reads) -> Response:
    return render(request, caller, "unknown_fields", page=unknown_fields(reads.router, caller))
