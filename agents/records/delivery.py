"""What a rule's connectors report of themselves, and putting a target right from the ledger."""

from msgspec import Raw

from ...schemas.jsontext import as_raw
from ...schemas.record_events import Adopt, Comparison, ConnectorStatus
from ..context import Work
from . import blocks, emitter, receipts, stops
from .jobs import AdoptEntries, Republish
from .rule_context import RuleContext
from .state import Failure, OpenRebuild, Row, TargetReport

_ALERT_AFTER_MS = 5 * 60_000


def status(ctx: RuleContext, event: ConnectorStatus) -> None:
    rule = ctx.rule
    if event.connector == "source":
        rule.source_failure = _failure(ctx, rule.source_failure, event)
        return
    if event.kind == "none":
        rule.target = rule.rebuild = None
    else:
        rule.target = target = rule.target or TargetReport(event.kind, ctx.now)
        target.kind = event.kind
        if event.seq is not None and (seq := min(event.seq, rule.record_seq)) != target.seq:
            # While it keeps moving, it is behind and failing only since this report.
            target.seq, target.behind_since_ms, target.failure = seq, None, None
        target.failure = _failure(ctx, target.failure, event)
        if event.comparison is not None:
            _compared(ctx, target, event.comparison)
        rebuild = rule.rebuild
        if rebuild and event.rebuild in (None, rebuild.number) and not event.error and target.seq >= rebuild.last_seq:
            rule.rebuild = None
            rule.verifies += target.kind == "sql"
    if "purge" not in rule.timers:
        stops.resume_purging(ctx)


def watch_target(ctx: RuleContext) -> None:
    """Called as the rule's state is published, which spares every outcome the test."""
    if (target := ctx.rule.target) is not None:
        is_behind = target.seq < ctx.rule.record_seq
        target.behind_since_ms = (target.behind_since_ms or ctx.now) if is_behind else None


def begin_rebuild(ctx: RuleContext, *, adopt: bool) -> None:
    rule = ctx.rule
    rule.rebuilds += 1
    rule.rebuild = OpenRebuild(rule.rebuilds, rule.record_seq + 1, adopt)
    ctx.start(Republish(ctx.name))


def republish(ctx: RuleContext, job: Republish) -> Work:
    rule = ctx.rule
    for (_, job.after), row in ctx.rows.scan(ctx.name, after=(ctx.name, job.after)):
        if is_expected_in_target(row):
            receipts.publish_again(ctx, job.after, row)
        yield
    assert rule.rebuild is not None
    rule.rebuild.last_seq = rule.record_seq


def is_expected_in_target(row: Row) -> bool:
    """As a live row or a withdrawn one. False for an id that the ledger knows only from its deletion."""
    return bool(row.sent) or (row.in_target and row.listed)


def adopt(ctx: RuleContext, event: Adopt) -> None:
    entries: list[tuple[str, int | None, Raw]] = [(each.id, each.version, as_raw(each.data)) for each in event.records]
    ctx.start(AdoptEntries(ctx.name, entries[::-1]))


def adopt_entries(ctx: RuleContext, job: AdoptEntries) -> Work:
    while job.entries:
        record_id, version, data = job.entries.pop()
        if ctx.find(record_id) is None and blocks.find(ctx, ctx.rule, record_id) is None:
            adopt_row(ctx, record_id, ctx.new_row(), version, data)
        yield


def adopt_row(ctx: RuleContext, record_id: str, row: Row, version: int | None, data: Raw) -> None:
    row.listed, row.data, row.data_version = True, data, version
    ctx.save(record_id, row)
    emitter.enter_target(ctx, record_id, row)


def _failure(ctx: RuleContext, failure: Failure | None, event: ConnectorStatus) -> Failure | None:
    """The alert waits for a second report, so that a cron job is not alerted for a failure that has since passed."""
    if event.error is None:
        return None
    failure = failure or Failure(event.error, ctx.now)
    failure.error = event.error
    if not failure.alerted and ctx.now - failure.since_ms >= _ALERT_AFTER_MS:
        failure.alerted, rule = True, ctx.rule
        if event.connector == "target" and rule.target:
            ctx.alert("target_down", rule.record_seq - rule.target.seq, error=event.error)
        else:
            ctx.alert("source_failing", (ctx.now - failure.since_ms) // 60_000, error=event.error)
    return failure


def _compared(ctx: RuleContext, target: TargetReport, comparison: Comparison) -> None:
    before, target.comparison = target.comparison, comparison.model_dump()
    if comparison.finished and target.comparison != before:
        if comparison.faults and not target.faults:
            ctx.alert("target_differs", comparison.faults)
        target.compared_ms, target.faults = ctx.now, comparison.faults
        target.verified = max(target.verified, comparison.request)
