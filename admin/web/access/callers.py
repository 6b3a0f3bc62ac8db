"""Roles, and the rights that follow from them."""

from dataclasses import dataclass

from ....schemas.rule_outcomes import ListingWarning, OpenStop, SourceStatus, TargetStatus
from ....schemas.topics import Topic
from ...config.tokens import Role
from ..problems import forbidden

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
    def sees_every_rule(self) -> bool:
        return self.role != "producer" or "*" in self.rules

    def sees_rule(self, rule: str) -> bool:
        """Whether it may see the rule's state and counts. Findings and record data are for support alone."""
        return self.role != "producer" or _covers(self.rules, rule)

    def sees_tenant(self, tenant: str) -> bool:
        return self.is_support or (self.role == "producer" and _covers(self.tenants, tenant))

    def may_send(self, topic: Topic, key: str) -> bool:
        if topic is Topic.NOTICES:
            return self.sees_tenant(key)
        return self.is_support or (topic is Topic.RECORDS and self.role == "producer" and self.sees_rule(key))

    def may_read(self, topic: Topic, key: str | None) -> bool:
        """Whether it may read the topic's raw messages with this key. Only support reads those without a key."""
        return self.is_support or (topic is Topic.NOTICE_OUTCOMES and key is not None and self.sees_tenant(key))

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

    def require_tenant(self, tenant: str) -> None:
        self.require_role("support", "producer")
        if not self.sees_tenant(tenant):
            raise forbidden(f"the token {self.name!r} does not cover the tenant {tenant!r}")

    def require_send(self, topic: Topic, key: str) -> None:
        if not self.may_send(topic, key):
            raise forbidden(f"the token {self.name!r}, a {self.role}, may not send to {topic} for {key!r}")


def _covers(patterns: tuple[str, ...], name: str) -> bool:
    return any(name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern for pattern in patterns)
