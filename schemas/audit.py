"""What an operator did to a tenant's notices, or to a task. It is in the audit trail, on `rule-outcomes`."""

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


class TaskAction(Model):
    """An operator set aside an event that made its task fail. Its key is `task:` and the task, such as `records-2`."""

    type: Literal["task.action"]
    at: Time
    rule: str | None = None
    tenant: str | None = None
    action: str
    actor: str
    note: str | None = None
    details: dict[str, Any] = {}
    """The event's `topic`, `partition` and `offset`, and the `error` that it caused."""
