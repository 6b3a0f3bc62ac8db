"""A report in sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from ....connectors.alerts.listing_wording import respelled_sentence, word_warning
from ....connectors.alerts.wording import SPIKE_PASSES, finding_sentence, word_outcome
from ....schemas.rule_outcomes import Alert
from ....schemas.rule_states import Counts, OpenStop
from .report import STANDING_ALERTS, Read, Report, Status

_ALERTS = {
    "mark_spike": "{count:,} records went missing at once, and the limit is {limit:,}.",
    "clear_burst": "{count:,} records that were missing are back, so the source had been wrong.",
    "mark_stale": "{count:,} marks are still unsettled after twice their grace: is the export still being made?",
    "not_converging": "{id} is missing from every listing, yet each check finds it.",
    "target_shrunk": "The target has shrunk from {limit:,} records to {count:,} in 30 days, with no approval.",
    "truncate_partial": "A truncate reached only the {count:,} records that the ledger knows.",
}
_NEWS = {
    "stop.ended": "Stop {stop_id} has ended: {reason}.",
    "repair.waiting": "The repair waits for a listing of {expected_count:,} records or more; this one had {count:,}.",
    "repair.finished": "The repair has finished: {restored:,} restored, {absent:,} truly gone.",
}
_REJECTIONS = {"outdated": "it is older than an export that was already accepted"}


def headline(report: Report) -> str:
    """A run whose exit code is 0 must not say only `clean` if there is a doubt about its export."""
    text = f"{report.rule}: {report.status.name.lower()}"
    if report.status is Status.CLEAN and report.listing_warnings:
        text += f", but {' and '.join(word_warning(report.rule, each)[0] for each in report.listing_warnings)}"
    return f"{text} (a dry run: nothing was changed)" if report.dry_run else text


def facts(report: Report, counts: Counts) -> dict[str, str | None]:
    ledger = {"marked": counts.marked, "waiting": counts.waiting - counts.held, "held": counts.held}
    return {
        "Adopted": None if report.adopted is None else f"{report.adopted:,} rows that the target already held",
        "Source": _source(report.read) if report.read else None,
        "Checks": _listed(report.checks) or None,
        "Would apply" if report.dry_run else "Applied": _listed(report.applied) or "nothing",
        "Ledger": ", ".join(filter(None, [f"{counts.known:,} records", _listed(ledger)])),
    }


def remarks(report: Report) -> Iterator[str]:
    for outcome in report.rule_outcomes:
        if outcome.get("kind") in STANDING_ALERTS:
            continue
        if outcome["type"] != "alert":
            yield _NEWS[outcome["type"]].format_map(outcome)
        elif outcome["kind"] in _ALERTS:
            yield _ALERTS[outcome["kind"]].format_map(outcome)
        else:
            yield word_outcome(Alert.model_validate(outcome, strict=False)).text
    if report.spike_stands:
        held = "If they stay missing, their deletion is held for you to decide."
        fate = SPIKE_PASSES if report.spike_passes else held
        yield f"The records that went missing at once are marked, and still in the target. {fate}"
    yield from map(_stop, report.stops)
    if (counts := report.counts) and counts.waiting > counts.held and not report.stops:
        cause = "their turn at withdraw_rate" if report.release else "out the deletion delay"
        what = "Deletions of records or values" if counts.blankings else "Deletions"
        yield f"{what} are waiting {cause}, which is longer than --wait. A later run applies them."
    if (comparison := report.comparison) and comparison.faults:
        yield "The table is not as the ledger says:"
        for difference, count in comparison.counts.items():
            if difference != "unknown":
                ids = ", ".join(comparison.samples.get(difference, ()))
                yield f"  {count:,} {difference.replace('_', ' ')}, such as {ids}"
    if counts and counts.failed:
        yield f"The target refused {counts.failed:,} of the records:"
        yield from (f"  {record_id}: {error}" for record_id, error in report.failures.items())


def next_steps(report: Report) -> dict[str, list[Any]]:
    """By what it does, each command's verb and its options, without those that say where the ledger is."""
    steps: dict[str, list[Any]] = {}
    for stop in report.stops:
        which = ["--stop", stop.stop_id]
        if stop.finding is not None:
            steps["see"] = ["hold records", *which]
            steps["release"] = ["hold release", *which, "--count", stop.finding.waiting]
            steps["keep"] = ["hold keep", *which]
        elif stop.kind == "manual":
            steps["resume"] = ["rule resume", *which]
    if any(each.kind in ("listed_but_withdrawn", "versions_lower") for each in report.listing_warnings):
        steps["reset_versions"] = ["rule reset-versions"]
    if report.clock_is_ahead:
        steps["reset_clock"] = ["rule reset-clock"]
    if report.failures:
        steps["retry"] = ["record retry"]
    if report.comparison and report.comparison.faults:
        steps["rebuild"] = ["target rebuild"]
    return {} if report.dry_run else steps


def _source(read: Read) -> str:
    text = f"{read.count:,} records from {read.source}"
    if not read.complete:
        return f"{text}; the read was not complete, so nothing counts as missing"
    if read.rejected:
        return f"{text}; rejected: {_REJECTIONS.get(read.rejected, read.rejected)}"
    marks = _listed({"newly missing": read.marked, "confirmed missing": read.confirmed, "back": read.cleared})
    return f"{text}; {marks}" if marks else text


def _stop(stop: OpenStop) -> str:
    if stop.kind == "manual":
        return f"{stop.actor} has stopped the rule (stop {stop.stop_id}), so nothing new reaches the target."
    if stop.finding is None:
        return "No missing record is deleted until an ordinary listing has come. You need do nothing."
    finding = stop.finding
    if finding.part is not None or "blanking" in finding.causes:
        return (
            f"Stop {stop.stop_id} holds {finding.waiting:,} deletions of records or values. {finding_sentence(finding)}"
        )
    why = "they went missing in a spike" if finding.spiked else f"the limit allowed {finding.threshold:,}"
    held = f"Stop {stop.stop_id} holds {finding.waiting:,} deletions among {finding.known:,} records: {why}."
    return f"{held} {respelled_sentence(finding)}" if finding.respelled else held


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
