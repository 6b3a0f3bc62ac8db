"""Roles, and the rights that follow from them."""

import re
from dataclasses import dataclass

from ....schemas.rule_states import ListingWarning, OpenStop, SourceStatus, TargetStatus
from ....schemas.topics import Topic
from ...config.tokens import Role
from ..problems import forbidden

TENANT_KEY = "tenant:"
"""Begins the key, on `rule-outcomes`, of what was done to a tenant's notices."""

_TASK_KEY = re.compile(r"task:(records|notices)-\d+")
"""The key of what was set aside there, which may have been any rule's or tenant's."""

# The first moves the clock of other rules, and the variables of the second can name anyone's data.
_REACH_OTHER_RULES = ("reset_clock", "rule.add")
_HIDDEN_ERROR = "someone with the support role can see the error"


@dataclass(frozen=True)
class Caller:
    """The `require` methods raise a `Problem` of status 403."""

    name: str
    role: Role
    rules: tuple[str, ...] = ()
    tenants: tuple[str, ...] = ()

    @property
    def is_support(self) -> bool:
        return self.role == "support"

    @property
    def is_scoped(self) -> bool:
        """It covers only the rules and tenants that it lists, so one that lists only rules covers no tenant."""
        return self.role == "producer" or bool(self.rules or self.tenants)

    @property
    def sees_every_rule(self) -> bool:
        return not self.is_scoped or "*" in self.rules

    @property
    def sees_everything(self) -> bool:
        return self.sees_every_rule and (not self.is_scoped or self.role == "viewer" or "*" in self.tenants)

    def sees_rule(self, rule: str) -> bool:
        """Whether it may see the rule's state and counts. Findings and record data are for support alone."""
        return not self.is_scoped or _covers(self.rules, rule)

    def sees_tenant(self, tenant: str) -> bool:
        return self.role != "viewer" and (not self.is_scoped or _covers(self.tenants, tenant))

    def covers(self, rule: str | None, tenant: str | None) -> bool:
        """Of something that may name a rule, a tenant, both or neither."""
        if rule is None and tenant is None:
            return self.sees_everything
        return (rule is None or self.sees_rule(rule)) and (tenant is None or self.sees_tenant(tenant))

    def may_send(self, topic: Topic, key: str) -> bool:
        if topic is Topic.NOTICES:
            return self.sees_tenant(key)
        return self.sees_rule(key) and (self.is_support or (topic is Topic.RECORDS and self.role == "producer"))

    def may_read(self, topic: Topic, key: str | None) -> bool:
        """Whether it may read the topic's raw messages with this key. The key of an input proves nothing."""
        if self.is_support and self.sees_everything:
            return True
        if key is None or topic not in self.readable_topics:
            return False
        if topic is Topic.NOTICE_OUTCOMES:
            return self.sees_tenant(key)
        if topic is Topic.RULE_OUTCOMES and _TASK_KEY.fullmatch(key):
            return False
        tenant = key.removeprefix(TENANT_KEY) if topic is Topic.RULE_OUTCOMES and key.startswith(TENANT_KEY) else None
        return self.covers(key, tenant)

    @property
    def readable_topics(self) -> tuple[Topic, ...]:
        """For a token that does not cover everything."""
        of_rules = (Topic.RECORD_OUTCOMES, Topic.RULE_OUTCOMES, Topic.RULE_STATES) if self.is_support else ()
        return (*(of_rules if self.rules else ()), *((Topic.NOTICE_OUTCOMES,) if self.tenants else ()))

    def shown(self, stop: OpenStop) -> OpenStop:
        """Only support sees the finding and the note, because both can name records."""
        return stop if self.is_support else stop.model_copy(update={"finding": None, "note": None})

    def shown_target(self, target: TargetStatus | None) -> TargetStatus | None:
        """Only support sees the error and a comparison's samples, for the same reason."""
        if target is None or self.is_support:
            return target
        comparison = target.comparison and target.comparison.model_copy(update={"samples": {}})
        return target.model_copy(update={"error": target.error and _HIDDEN_ERROR, "comparison": comparison})

    def shown_source(self, source: SourceStatus | None) -> SourceStatus | None:
        return source if source is None or self.is_support else source.model_copy(update={"error": _HIDDEN_ERROR})

    def shown_warning(self, warning: ListingWarning) -> ListingWarning:
        """The sample names records or fields, except where it is an export's time."""
        if self.is_support or warning.kind in ("export_old", "export_stale"):
            return warning
        return warning.model_copy(update={"sample": ["(hidden)"] * len(warning.sample)})

    def require_role(self, *roles: Role) -> None:
        if self.role not in roles:
            raise forbidden(f"this needs the role {' or '.join(roles)}, and the token {self.name!r} is a {self.role}")

    def require_rule(self, rule: str) -> None:
        if not self.sees_rule(rule):
            raise forbidden(f"the token {self.name!r} does not cover the rule {rule!r}")

    def require_support(self, rule: str) -> None:
        self.require_role("support")
        self.require_rule(rule)

    def require_command(self, rule: str, action: str) -> None:
        self.require_support(rule)
        if action in _REACH_OTHER_RULES and not self.sees_every_rule:
            raise forbidden(f"{action} needs a token that covers every rule, and {self.name!r} does not")

    def require_everything(self) -> None:
        if not self.sees_everything:
            raise forbidden(f"this needs a token that covers every rule and tenant, and {self.name!r} does not")

    def require_tenant(self, tenant: str) -> None:
        self.require_role("support", "producer")
        if not self.sees_tenant(tenant):
            raise forbidden(f"the token {self.name!r} does not cover the tenant {tenant!r}")

    def require_send(self, topic: Topic, key: str) -> None:
        if not self.may_send(topic, key):
            raise forbidden(f"the token {self.name!r}, a {self.role}, may not send to {topic} for {key!r}")


def _covers(patterns: tuple[str, ...], name: str) -> bool:
    return any(name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern for pattern in patterns)
