"""The templates from which `rule.add` makes a rule."""

from fastapi import APIRouter, Response

from ..access.guards import Support
from ..rule_templates import TemplateList
from .common import Writes, answer
from .errors import failures

router = APIRouter(tags=["rules"], responses=failures(401, 403, 503))


@router.get("/templates", response_model=TemplateList)
def list_templates(caller: Support, writes: Writes) -> Response:
    """Those in this worker's configuration file."""
    return answer(writes.templates.all(caller))
