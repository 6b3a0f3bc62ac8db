"""What an operator did to a tenant's notices. It shares `rule-outcomes`, and so the audit trail, with commands."""

from typing import Any, Literal

from .fields import Model, Time


class TenantAction(Model):
    """An operator took a tenant's request back, or marked a notice read. Its key is `tenant:` and the tenant."""

    type: Literal["tenant.action"]
    at: Time
    rule: None = None
    tenant: str
    action: str
    actor: str
    note: str | None = None
    details: dict[str, Any] = {}
    """What it named, such as `request_id` or `notice_id`."""
