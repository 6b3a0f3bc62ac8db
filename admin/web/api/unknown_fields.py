"""The fields that producers send and Holdback ignores."""

from fastapi import APIRouter, Response

from ..access.guards import Anyone
from ..queries.state_queries import UnknownFields
from ..queries.unknown_fields import unknown_fields
from .common import Reads, answer
from .errors import failures

router = APIRouter(tags=["topics"], responses=failures(401, 403, 503))


@router.get("/unknown-fields", response_model=UnknownFields)
def get_unknown_fields(caller: Anyone, reads: Reads) -> Response:
    """The unknown fields in accepted events, by rule or tenant and by name, the most recently seen first."""
    return answer(unknown_fields(reads.router, caller))
