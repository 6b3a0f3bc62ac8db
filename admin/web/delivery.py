"""How a rule's outcomes are reaching its target, in words that the panel and the commands share. All is unescaped."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Final, Literal, NamedTuple

from ...connectors.runtime.rule_states import SourceFields, TargetFields
from ...connectors.text import counted, span
from ...schemas.fields import Model
from ...schemas.record_events import Comparison, Difference
from ...schemas.rule_outcomes import State
from ...schemas.rule_states import Counts, ReleaseProgress, SourceStatus, TargetStatus

Trouble = Literal["down", "stalled", "differs", "refused", "source"]
Tone = Literal["bad", "busy", "good", "silent"]

TROUBLES: Final[dict[Trouble, str]] = {
    "down": "Target down",
    "stalled": "Target stalled",
    "differs": "Table differs",
    "refused": "Records refused",
    "source": "Source failing",
}
DIFFERENCES: Final[dict[Difference, tuple[str, str]]] = {
    "missing": ("Missing", "in the ledger, and not in the table"),
    "differing": ("Differing", "with other values than the ledger's"),
    "wrongly_live": ("Wrongly live", "withdrawn, but live in the table"),
    "wrongly_deleted": ("Wrongly deleted", "live, but deleted in the table"),
    "unknown": ("Unknown", "live in the table, and not in the ledger"),
}

_STALLED_AFTER = timedelta(minutes=5)


class RuleDelivery(Model):
    """The part of a rule's state that this module reads."""

    rule: str
    state: State
    counts: Counts
    target: TargetStatus | None = None
    """Null unless the rule has a target that reports."""
    source: SourceStatus | None = None
    """Null unless the source is failing."""
    release: ReleaseProgress | None = None
    """Null unless what a release approved is still being withdrawn."""


class Activity(NamedTuple):
    text: str
    fraction: float | None


def find_troubles(
    state: State, refused: int, target: TargetStatus | TargetFields | None, source: SourceStatus | SourceFields | None
) -> Iterator[Trouble]:
    """The worst comes first. A stopped rule's target is behind on purpose."""
    if target is not None:
        if target.error is not None:
            yield "down"
        elif state != "stopped" and target.behind_since and _since(target.behind_since) >= _STALLED_AFTER:
            yield "stalled"
        if target.comparison is not None and target.comparison.faults:
            yield "differs"
    if refused:
        yield "refused"
    if source is not None:
        yield "source"


def troubles(rule: RuleDelivery) -> dict[Trouble, str]:
    """Each with a sentence."""
    return {
        each: _explain(each, rule) for each in find_troubles(rule.state, rule.counts.failed, rule.target, rule.source)
    }


def _explain(trouble: Trouble, rule: RuleDelivery) -> str:
    target, source = rule.target, rule.source
    if trouble == "down" and target and target.failing_since:
        failing = span(_since(target.failing_since))
        return f"It has been failing for {failing}, with {counted(target.behind, 'outcome')} to apply: {target.error}"
    if trouble == "stalled" and target and target.behind_since:
        idle = span(_since(target.behind_since))
        return f"It has {counted(target.behind, 'outcome')} to apply, and has reported no progress for {idle}."
    if trouble == "differs" and target and target.comparison:
        return f"Compared with the ledger, it has {counted(target.comparison.faults, 'row')} missing or wrong."
    if trouble == "source" and source:
        return f"No read has succeeded for {span(_since(source.failing_since))}: {source.error}"
    return f"The target refused the latest change of {counted(rule.counts.failed, 'record')}."


def labels(rule: RuleDelivery) -> list[tuple[Tone, str]]:
    """A few words each, for a list of rules. "Up to date" stands only alone."""
    found: list[tuple[Tone, str]] = [("bad", TROUBLES[each]) for each in troubles(rule)]
    target = rule.target
    if rule.release is not None:
        found.append(("busy", f"Releasing {rule.release.done:,} of {rule.release.total:,}"))
    if target is None:
        return found or [("silent", "Not reported")]
    if target.rebuild is not None or target.verifying:
        found.append(("busy", "Rebuilding" if target.rebuild else "Verifying"))
    if target.behind:
        found.append(("busy", f"{target.behind:,} behind"))
    return found or [("good", "Up to date")]


def releasing(rule: RuleDelivery) -> Activity | None:
    if (release := rule.release) is None:
        return None
    what = f"hold {release.stop_id}" if release.stop_id else "what would have been held"
    text = f"Releasing {what}: {release.done:,} of {counted(release.total, 'withdrawal')} published"
    if rule.state == "stopped":
        text += ", and paused by the stop"
    elif release.seconds_left is not None:
        text += f", {span(timedelta(seconds=release.seconds_left))} left"
    return Activity(text, _fraction(release.done, release.total))


def repairing(target: TargetStatus | None) -> Activity | None:
    """The rebuild or the comparison that is under way."""
    if target is None:
        return None
    if (rebuild := target.rebuild) is not None:
        text = f"Rebuilding: {rebuild.done:,} of {counted(rebuild.total, 'outcome')} applied"
        return Activity(text, _fraction(rebuild.done, rebuild.total))
    if (comparison := target.comparison) is not None and not comparison.finished:
        text = f"Verifying: {comparison.examined:,} of about {counted(comparison.total, 'row')} examined"
        return Activity(text, _fraction(comparison.examined, comparison.total))
    return Activity("Verifying: waiting for the target to begin", None) if target.verifying else None


def compared(comparison: Comparison) -> str:
    what = "rows and their values" if comparison.of_values else "which rows exist and are live, but not their values"
    if not comparison.finished:
        return f"It is comparing {what}."
    verdict = (
        f"{counted(comparison.faults, 'row')} missing or wrong" if comparison.faults else "nothing missing or wrong"
    )
    return f"It compared {what}, and found {verdict}."


def record_status(status: str, delivery: str | None) -> str:
    """The API's `status` says what the ledger decided. This claims no more than the target has confirmed."""
    if status == "delivered" and delivery != "applied":
        return "published" if delivery else "known"
    if delivery == "published":
        return {"withdrawn": "withdrawal published", "merged": "merge published"}.get(status, status)
    return status


def in_target(expected: bool, delivery: str | None) -> str:
    if delivery == "refused":
        return "Not confirmed: it refused the latest change"
    if delivery == "published":
        return f"Not confirmed: published as {'live' if expected else 'gone'}"
    if not expected:
        return "No"
    return "Yes" if delivery == "applied" else "Not known"


def _since(time: datetime) -> timedelta:
    return datetime.now(UTC) - time


def _fraction(done: int, total: int) -> float | None:
    return min(1, done / total) if total else None
