"""Findings, stops and alerts in plain sentences, for alerts, the panel and the CLI. All of it is unescaped text."""

from datetime import timedelta
from typing import Final, NamedTuple

from ...schemas.rule_outcomes import (
    Alert,
    Finding,
    ListingFault,
    ListingRejected,
    State,
    StopEnded,
    StopKind,
    StopOpened,
    StopReason,
)
from ...schemas.rule_states import OpenStop, RuleState
from ..text import counted, rule_command, span
from .listing_wording import respelled_sentence, word_warning

Reportable = StopOpened | StopEnded | Alert | ListingRejected

_OPENED: dict[StopKind, str] = {
    "breaker": "withdrawals are held",
    "manual": "stopped by an operator",
    "clear_burst": "absences are not being acted on",
}
_MEANWHILE: dict[StopKind, str] = {
    "breaker": "Creates and updates do not wait for a hold, and waiting deletes nothing.",
    "manual": "Nothing reaches the target until the rule is resumed.",
    "clear_burst": "No record is withdrawn for being absent until a sound listing arrives or the rule is resumed.",
}
_ENDED: dict[StopReason, str] = {
    "released": "{actor} released the hold. What was approved goes, unless later deletions open a new hold.",
    "discarded": "{actor} discarded the hold, so what is waiting is counted afresh.",
    "kept": "{actor} kept the records, so their deletions are called off.",
    "self_healed": "The stop ended by itself, because its cause has gone.",
    "resumed": "{actor} resumed the rule.",
}
_STATES: dict[State, str] = {
    "active": "The rule is active.",
    "withdrawals_held": "Its withdrawals are still held.",
    "stopped": "It is still stopped.",
}
FAULTS: Final[dict[ListingFault, str]] = {
    "incomplete": "the source did not finish it",
    "count_mismatch": "it did not hold as many records as it said",
    "abandoned": "it never ended",
    "outdated": "it is older than the last accepted listing",
}


SPIKE_PASSES = "If they stay missing, they go with no hold: the rule only observes, or a clear-out was announced."


class Wording(NamedTuple):
    headline: str
    text: str


def finding_sentence(finding: Finding) -> str:
    """Why the breaker tripped, and whether the records are only respelled."""
    return f"{_excess(finding)} {respelled_sentence(finding)}" if finding.respelled else _excess(finding)


def _excess(finding: Finding) -> str:
    part, count = finding.part, finding.waiting - finding.causes.get("blanking", 0)
    count, known = (part.waiting, part.known) if part else (count, finding.known)
    records = counted(known, "record")
    if part and part.burst_at:
        records = f"the {records} from before the rule doubled on {part.burst_at:%Y-%m-%d}"
    fate = "be withdrawn"
    if part and part.field is not None:
        fate = "lose a value" if part.field == "*" else f"lose their “{part.field}”"
    waiting = f"{count:,} of {records} {'was' if count == 1 else 'were'} about to {fate}"
    if count <= finding.threshold:
        return f"{waiting}, and {finding.spiked:,} of them went missing in a spike, which always needs approval."
    if finding.threshold == finding.limit:
        return f"{waiting}, more than the limit of {finding.limit:,}."
    terms = [f"the limit of {finding.limit:,}"]
    if finding.recent:
        terms.append(f"less {counted(finding.recent, 'recent withdrawal')}")
    if finding.allowance:
        terms.append(f"plus {finding.allowance:,} already released")
    if finding.expected:
        terms.append(f"plus {finding.expected:,} announced")
    return f"{waiting}, more than the {finding.threshold:,} allowed ({', '.join(terms)})."


def clock_sentences(rule: str, ahead: timedelta) -> str:
    return (
        f"The rule's clock is {span(ahead)} ahead, so no delay or grace ends and no record is withdrawn. "
        f"If the date is right now, `{rule_command('rule reset-clock', rule)}` sets it back."
    )


def word_outcome(outcome: Reportable) -> Wording:
    if isinstance(outcome, StopOpened):
        headline, text = _OPENED[outcome.kind], f"{stop_cause(outcome)} {_MEANWHILE[outcome.kind]}"
    elif isinstance(outcome, StopEnded):
        headline = f"{'hold' if outcome.kind == 'breaker' else 'stop'} {outcome.stop_id} has ended"
        text = f"{_ENDED[outcome.reason].format(actor=outcome.actor or 'An operator')} {_STATES[outcome.state]}"
    elif isinstance(outcome, ListingRejected):
        headline = "a listing was rejected"
        text = (
            f"Listing {outcome.listing} was rejected because {FAULTS[outcome.reason]}. "
            "No record counts as absent on its word."
        )
    else:
        headline, text = _alert(outcome)
    return Wording(f"{outcome.rule}: {headline}", text)


def word_reminder(state: RuleState, stop: OpenStop, age: timedelta) -> Wording:
    sentences = [f"{'Hold' if stop.kind == 'breaker' else 'Stop'} {stop.stop_id} has been open for {span(age)}."]
    sentences.append(stop_cause(stop))
    if stop.kind == "breaker":
        sentences.append(f"Held now: {state.counts.held:,}.")
    sentences.append(_MEANWHILE[stop.kind])
    return Wording(f"{state.rule}: {_OPENED[stop.kind]} (reminder)", " ".join(sentences))


def stop_cause(stop: StopOpened | OpenStop) -> str:
    """Why a stop of any kind opened."""
    if stop.finding is not None:
        return finding_sentence(stop.finding)
    if stop.kind == "clear_burst":
        return "Many records that the source had left out came back, so its listings are in doubt."
    return f"{stop.actor or 'An operator'} stopped the rule."


def _alert(alert: Alert) -> tuple[str, str]:
    records = counted(alert.count, "record")
    over = "" if alert.limit is None else f", more than the limit of {alert.limit:,}"
    listing = "A listing" if alert.listing is None else f"Listing {alert.listing}"
    error = f' The last error was "{alert.error}".' if alert.error else ""
    match alert.kind:
        case "mark_spike" if alert.passes:
            return "many records went missing at once", f"{listing} newly lacks {records}{over}. {SPIKE_PASSES}"
        case "mark_spike":
            return (
                "many records went missing at once",
                f"{listing} newly lacks {records}{over}. None of them will be withdrawn without approval.",
            )
        case "mark_stale":
            return (
                "absences are not being settled",
                f"{listing} leaves {records} marked as absent for more than twice the grace. "
                "Check that the source makes fresh exports and answers checks.",
            )
        case "clear_burst":
            return (
                "many missing records came back",
                f"{records} marked as absent came back{over}. The source has been wrong, so its other marks are void.",
            )
        case "not_converging":
            return (
                "listings and checks disagree",
                f"Listings keep leaving out record {alert.id}, and checks have found it {alert.count:,} times. "
                "Check that both ask the source the same question.",
            )
        case "export_stale" | "ids_respelled" | "fields_missing" | "listed_but_withdrawn":
            return word_warning(alert.rule, alert)
        case "target_down":
            behind = counted(alert.count, "outcome")
            return "the target is down", f"It keeps failing, and has {behind} to apply.{error}"
        case "source_failing":
            failing = span(timedelta(minutes=alert.count))
            return "the source keeps failing", f"No read has succeeded for {failing}.{error}"
        case "records_refused":
            return (
                "the target refuses records",
                f"It refused {records}, and goes on refusing when they are offered again. "
                f"One of them is record {alert.id}.{error}",
            )
        case "target_differs":
            return (
                "the target differs from the ledger",
                f"The table has {counted(alert.count, 'row')} missing or wrong. "
                "`holdback target rebuild` puts it right from the ledger.",
            )
        case "clock_ahead":
            return "its clock has jumped ahead", clock_sentences(alert.rule, timedelta(seconds=alert.count))
        case "would_hold":
            why = f" {finding_sentence(alert.finding)}" if alert.finding else ""
            going = counted(alert.count, "deletion")
            return "a hold would have opened", f"The rule only observes, so it lets {going} through.{why}"
        case "erase_refused":
            return (
                "the target still has an erased record",
                f"It refused to remove {records} that the ledger has forgotten: {alert.id}. "
                f"It is offered again until the target takes it: remove the cause, or delete it there by hand.{error}",
            )
        case "target_shrunk":
            return (
                "the target has lost half its records",
                f"It is down to {records}, from {alert.limit or 0:,} within the last 30 days. Each loss was within "
                "the limit, so nobody has approved this. Check that the source is not slowly losing records.",
            )
        case "truncate_partial":
            expected = "" if alert.limit is None else f" of the {alert.limit:,} expected"
            return (
                "a truncate may have missed records",
                f"The source was truncated, but Holdback knew only {records}{expected}. The target may hold others.",
            )
