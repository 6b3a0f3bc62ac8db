"""The outcomes that the inputs call for, set against those that were published."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from datetime import datetime
from typing import Any, Final

from .notices import TenantModel
from .records import Json, RuleModel, Terms
from .topics import Entry

POISON_KEY: Final = b"poison"
"""An input with this key must be rejected."""

Outcomes = list[tuple[str, Json]]
"""Each with its topic, in the order of its partition."""

# The first of these that an outcome has names what it is about. Outcomes about one thing must keep their order.
_SUBJECTS = ("id", "delivery_id", "notice_id", "request_id", "offset")
_COMPARED = {
    "record-outcomes": ("type", "data", "reason", "cause", "stop_id", "at_ms"),
    "rule-outcomes": (
        *("type", "action", "reason", "stop_id", "waiting"),
        *("listing", "count", "marked", "confirmed", "cleared"),
    ),
    "notice-outcomes": ("type", "reason", "told", "unread", "sender", "handle"),
    "rejected": ("topic", "partition"),
}
_EXAMPLES = 5


@dataclass
class Counts:
    lost: int = 0
    duplicated: int = 0
    wrong: int = 0
    gaps: int = 0
    past_limit: int = 0
    late_grants: int = 0

    def __bool__(self) -> bool:
        return any(astuple(self))


@dataclass
class Verdict:
    counts: Counts
    examples: list[str] = field(default_factory=list)


class Checker:
    def __init__(self, inputs: Iterable[Entry], rules: Mapping[str, Terms]) -> None:
        self.events = 0
        """How many inputs there were, apart from the workers' own ticks."""
        self.owed: Outcomes = []
        self._rules = rules
        self._releases: dict[str, dict[int, int]] = {rule: {} for rule in rules}
        models = {rule: RuleModel(rule, terms, self._releases[rule]) for rule, terms in rules.items()}
        tenants: dict[str, TenantModel] = {}
        for entry in sorted(inputs, key=lambda entry: entry.topic != "commands"):
            if entry.key == POISON_KEY:
                origin = {"topic": entry.topic, "partition": entry.partition, "offset": entry.offset}
                self.owed.append(("rejected", origin))
            elif (event := json.loads(entry.value or b""))["type"] == "tick":
                continue
            elif entry.topic == "commands":
                self._releases[event["rule"]][event["stop_id"]] = event["count"]
            elif entry.topic == "records":
                models[event["rule"]].apply(event, entry.time_ms)
            else:
                tenants.setdefault(event["tenant"], TenantModel(event["tenant"])).apply(event)
            self.events += 1
        for rule, model in models.items():
            model.advance()
            self.owed += [("rule-outcomes", {"type": "applied", "rule": rule, "action": "rule.put"}), *model.owed]
        for tenant in tenants.values():
            self.owed += tenant.owed

    def check(self, outputs: Iterable[Entry]) -> Verdict:
        published = [(entry.topic, _parse(entry)) for entry in outputs]
        counts = Counts(
            gaps=_gaps(published), past_limit=self._past_limit(published), late_grants=_late_grants(published)
        )
        verdict, owed, found = Verdict(counts), _by_subject(self.owed), _by_subject(published)
        for subject in owed | found:
            if owed[subject] != found[subject]:
                _compare(subject, owed[subject], found[subject], verdict)
        return verdict

    def _past_limit(self, published: Outcomes) -> int:
        """Between releases a rule may withdraw its limit, and a release covers the count that it quoted."""
        excess, recent, released = 0, Counter[str](), Counter[tuple[str, int]]()
        for _, outcome in published:
            if outcome["type"] != "withdrawn":
                continue
            rule, stop_id = outcome["rule"], outcome["stop_id"]
            if stop_id is None:
                recent[rule] += 1
                excess += recent[rule] > self._rules[rule].limit
            else:
                recent[rule] = 0
                released[rule, stop_id] += 1
                excess += released[rule, stop_id] > self._releases[rule].get(stop_id, 0)
        return excess


def _parse(entry: Entry) -> Json:
    outcome: Json = json.loads(entry.value or b"")
    if outcome["type"] != "withdrawn" or outcome["stop_id"] is None:
        outcome["at_ms"] = round(datetime.fromisoformat(outcome["at"]).timestamp() * 1000)
    outcome["waiting"] = (outcome.get("finding") or {}).get("waiting")
    return outcome


def _by_subject(outcomes: Outcomes) -> defaultdict[tuple[Any, ...], list[str]]:
    grouped = defaultdict(list)
    for topic, outcome in outcomes:
        about = next((outcome[name] for name in _SUBJECTS if outcome.get(name) is not None), None)
        owner = outcome.get("rule") or outcome.get("tenant") or (outcome["topic"], outcome["partition"])
        said = {name: outcome[name] for name in _COMPARED[topic] if outcome.get(name) is not None}
        grouped[topic, owner, about].append(json.dumps(said, sort_keys=True))
    return grouped


def _compare(subject: tuple[Any, ...], owed: list[str], found: list[str], verdict: Verdict) -> None:
    """An unexpected outcome in place of a missing one counts once, as wrong, and not also as lost."""
    wanted, counts = Counter(owed), verdict.counts
    missing, extra = wanted - Counter(found), Counter(found) - wanted
    repeats = sum(times for said, times in extra.items() if said in wanted)
    strangers = extra.total() - repeats
    counts.duplicated += repeats
    counts.lost += max(0, missing.total() - strangers)
    counts.wrong += strangers if missing or extra else 1
    if len(verdict.examples) < _EXAMPLES:
        difference = f"lacks {list(missing)[:2]}, has {list(extra)[:2]}" if missing or extra else "is out of order"
        verdict.examples.append(f"{subject} {difference}")


def _gaps(published: Outcomes) -> int:
    """Every `seq` that is not one more than the last, so a step back counts too."""
    gaps, last = 0, Counter[tuple[str, str]]()
    for topic, outcome in published:
        if topic != "rejected":
            stream = topic, outcome.get("rule") or outcome["tenant"]
            gaps += outcome["seq"] != last[stream] + 1
            last[stream] = outcome["seq"]
    return gaps


def _late_grants(published: Outcomes) -> int:
    late, cancelled = 0, set()
    for _, outcome in published:
        if outcome["type"] in ("cancelled", "tombstoned"):
            cancelled.add((outcome["tenant"], outcome["request_id"]))
        elif outcome["type"] == "delivery.granted":
            late += (outcome["tenant"], outcome["delivery_id"].partition("/")[0]) in cancelled
    return late
