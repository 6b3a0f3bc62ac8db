"""The records side: routes each event, command, timer and job to the part that decides it."""

from collections.abc import Callable, Iterable
from typing import Any, Union

from ...schemas import record_events as events
from ...schemas.codec import AnyCommand
from ...schemas.commands import ResetClock, Resume, RulePut, Stop
from ...schemas.fast_decoder import FastEvent, fast_decode_leading
from ...schemas.rejections import InputError
from ...schemas.settings import SettingsPatch
from ...schemas.topics import Topic
from ...tables.timers import Timer
from ..context import Agent, Context, Work
from . import (
    absence,
    age,
    answers,
    blocks,
    breaker,
    clock,
    counts,
    delivery,
    duplicates,
    emitter,
    erasure,
    headings,
    holds,
    jobs,
    ledger,
    lifecycle,
    listings,
    marks,
    receipts,
    repair,
    sample,
    selection,
    stops,
    summary,
    twins,
    urgent,
    waiting,
    withdrawals,
)
from .rule_context import DELAY_TIMER, RuleContext, RuleIsDeleted
from .state import Row


def _check_result(ctx: RuleContext, event: events.CheckResult) -> None:
    row = ctx.find(event.id)
    requester = marks if row and row.marked else repair if row and row.withdrawal else None
    if not (row and requester and requester.answer(ctx, row, event)):
        ctx.emit_record_outcome("ignored", event.id, reason="unrequested")


def _for_each_id(
    name: str, action: Callable[[RuleContext, str, Row], None]
) -> Callable[[RuleContext, jobs.OnIds], Work]:
    def run(ctx: RuleContext, job: jobs.OnIds) -> Work:
        while job.ids:
            row = ctx.find(record_id := job.ids.pop())
            effect = selection.effect_on(name, row)
            was_blocked = name == "restore" and blocks.unblock(ctx, record_id)
            if row is not None and effect not in ("unaffected", "already_withdrawn"):
                action(ctx, record_id, row)
            elif not was_blocked:
                ctx.count_effect(effect)
            yield

    return run


_EVENTS: dict[str, Callable[[RuleContext, Any], None]] = {
    "change": ledger.change,
    "deletion": ledger.deletion,
    "truncate": lambda ctx, event: ctx.start(jobs.TruncateRows(ctx.name, event.batch, table=event.table)),
    "listing.start": listings.start,
    "listing.page": listings.page,
    "listing.end": listings.end,
    "check.result": _check_result,
    "receipt": receipts.receipt,
    "adopt": delivery.adopt,
    "connector.status": delivery.status,
}

# The others answer the rule or go on with a listing, so nobody needs to hear that they were dropped.
_REJECTED_IF_DELETED = ("change", "deletion", "truncate", "listing.start")

_TIMERS: dict[str, Callable[[RuleContext], object]] = {
    DELAY_TIMER: breaker.delay_ended,
    "pace": lambda ctx: ctx.start(jobs.EvaluateBreaker(ctx.name)),
    "retry": receipts.retry_due,
    "expect": lambda ctx: setattr(ctx.rule, "expectation", None),
    "result": answers.report_result,
    "heal": lambda ctx: stops.end_stop(ctx, "breaker", "self_healed"),
    "purge": lambda ctx: ctx.start(jobs.Purge(ctx.name)),
    "abandon": lambda ctx: listings.reject(ctx, "abandoned"),
    "age": age.on_timer,
    "recheck": lambda ctx: ctx.start(jobs.Examine(ctx.name)),
    # `fire` has opened the rule, which publishes its state again without the withdrawals that have left the window.
    "decay": lambda ctx: None,
}

_JOBS: dict[type[jobs.RuleJob], Callable[[RuleContext, Any], Work]] = {
    jobs.TruncateRows: ledger.truncate_rows,
    jobs.EvaluateBreaker: breaker.evaluate,
    jobs.Hold: breaker.hold,
    jobs.WithdrawDue: breaker.withdraw_due,
    jobs.ReleaseIds: breaker.release_ids,
    jobs.KeepThrough: breaker.keep_through,
    jobs.KeepIds: _for_each_id("keep", waiting.keep),
    jobs.KeepWhere: breaker.keep_where,
    jobs.ReleaseWhere: breaker.release_where,
    jobs.Foresee: answers.foresee,
    jobs.BeginRepair: repair.begin,
    jobs.EndIfEmpty: breaker.end_if_empty,
    jobs.Flush: emitter.flush,
    jobs.RetryAll: receipts.retry_all,
    jobs.RetryIds: _for_each_id("retry", receipts.publish_again),
    jobs.Republish: delivery.republish,
    jobs.AdoptEntries: delivery.adopt_entries,
    jobs.Purge: withdrawals.purge,
    jobs.ApplyPage: listings.apply_page,
    jobs.SettleFields: headings.settle,
    jobs.FindAbsent: absence.find_absent,
    jobs.ForgetArrivals: twins.forget_arrivals,
    jobs.ReviewMarks: marks.review,
    jobs.VoidMarks: marks.void_all,
    jobs.DropPresence: lambda ctx, job: ctx.presence.drop(ctx.name, job.number, into=job.into),
    jobs.KeepSuspects: repair.keep_suspects,
    jobs.FindCandidates: repair.find_candidates,
    jobs.ForgetWatermarks: repair.forget_watermarks,
    jobs.Examine: repair.examine,
    jobs.RestoreIds: _for_each_id("restore", withdrawals.restore),
    jobs.RestoreMatching: repair.restore_matching,
    jobs.AlertClock: clock.alert,
    jobs.ResetClock: clock.reset,
    jobs.WithdrawIds: urgent.withdraw_ids,
    jobs.EraseTraces: erasure.erase_traces,
    jobs.Reindex: duplicates.reindex,
    jobs.Resample: sample.resample,
    jobs.DropRule: lifecycle.drop,
}


class RecordsAgent(Agent):
    job_type: Any = Union[tuple(_JOBS)]  # noqa: UP007
    partition_wide = (ResetClock, jobs.ResetClock, jobs.AlertClock)

    def __init__(self, context: Context) -> None:
        self._ctx = RuleContext(context)

    def read_ahead(self, values: Iterable[bytes]) -> list[FastEvent]:
        coming = fast_decode_leading(list(values))
        ctx = self._ctx
        rows = ctx.rows.prefetch([(event.rule, event.id) for event in coming])
        ctx.withdrawals.prefetch([(rule, row.withdrawal) for (rule, _), row in rows.items() if row and row.withdrawal])
        return coming

    def handle(self, event: Any) -> None:
        try:
            self._ctx.open(event.rule)
        except RuleIsDeleted:
            if event.type in _REJECTED_IF_DELETED:
                raise InputError("invalid", "rule: was deleted, and takes no events until it is added again") from None
            return
        _EVENTS[event.type](self._ctx, event)

    def work(self, job: jobs.RuleJob) -> bool:
        if type(job) is jobs.Foresee:
            self._ctx.open_if_known(job.rule)
        elif type(job) is not jobs.DropRule:
            self._ctx.open(job.rule)
        done = self._ctx.task.within_budget(_JOBS[type(job)](self._ctx, job))
        if done and type(job) in (jobs.EvaluateBreaker, jobs.Foresee):
            self._publish_state_early()
        return done

    def fire(self, timer: Timer) -> None:
        ctx = self._ctx
        if timer.kind == "answer":
            ctx.answers.delete((timer.owner, timer.subject))
            return
        if timer.kind == "hold":
            holds.forget(ctx, timer.owner, int(timer.subject))
            return
        ctx.open(timer.owner)
        ctx.rule.timers.pop(timer.kind, None)
        if timer.kind == "mark":
            marks.on_timer(ctx, timer.subject)
        elif timer.kind == "state":
            self._publish_state()
        else:
            _TIMERS[timer.kind](ctx)

    def jumps_queue(self, command: AnyCommand) -> bool:
        """A `stop` must not wait behind the backlog of events that it is meant to stop."""
        return isinstance(command, Stop)

    def overtakes(self, command: AnyCommand, queued: AnyCommand) -> bool:
        """A `resume` that was issued before the `stop` must not undo it."""
        return isinstance(queued, Resume) and queued.rule == command.rule

    def command(self, command: AnyCommand, issued_ms: int, *, overtaken: bool = False) -> bool:
        acted = answers.answer(self._ctx, command, issued_ms, overtaken=overtaken)
        if acted and isinstance(command, Resume):
            self._publish_state_early()
        return acted

    def alert_clock_ahead(self, true_ms: int) -> None:
        if name := next((name for (name,), rule in self._ctx.rules.scan() if not rule.refused_only), None):
            self._ctx.start(jobs.AlertClock(name, true_ms))

    def unconfigured(self, is_own: Callable[[str], bool]) -> dict[str, SettingsPatch]:
        rules, configured = self._ctx.rules, self._ctx.task.configured
        wanted = {
            name: configured.templates[rule.template.template].patch()
            for (name,), rule in (rules.scan() if configured.templates else ())
            if rule.template and rule.template.template in configured.templates
        }
        return {
            name: settings
            for name, settings in (wanted | configured).items()
            if is_own(name) and self._needs_configuring(name, settings)
        }

    def configure(self, name: str, settings: SettingsPatch, issued_ms: int) -> None:
        """Apply the file's or the template's settings. One that was removed from the file returns to its default."""
        ctx = self._ctx
        ctx.open_if_known(name)
        ctx.rule.refused_only = False
        ctx.open(name)
        if name in ctx.task.configured:
            ctx.rule.template = None
        named = settings.model_dump(exclude_unset=True)
        if named != ctx.rule.configured:
            changes = SettingsPatch(**lifecycle.changes_for(ctx.rule, settings))
            if self.command(RulePut(rule=name, actor="config", settings=changes), issued_ms):
                ctx.rule.configured = named

    def _needs_configuring(self, name: str, settings: SettingsPatch) -> bool:
        rule = self._ctx.rules.get((name,))
        if rule is None or rule.refused_only or (rule.template and name in self._ctx.task.configured):
            return True
        return rule.configured != settings.model_dump(exclude_unset=True)

    def _publish_state_early(self) -> None:
        """The "state" timer fires only after all jobs, but dashboards should see a stop open or end at once."""
        ctx = self._ctx
        if (timer := ctx.rule.timers.get("state")) and timer[0] <= ctx.now:
            ctx.cancel("state")
            self._publish_state()

    def _publish_state(self) -> None:
        ctx, rule = self._ctx, self._ctx.rule
        receipts.watch_for_failures(ctx)
        delivery.watch_target(ctx)
        if rule.fields:
            counts.drop_idle_tallies(rule, ctx.now)
        rule.state_seq += 1
        rule.state_ms = ctx.now
        ctx.task.publish(Topic.RULE_STATES, rule.name, summary.rule_state(rule, ctx.now))
        ends_ms = [end_ms for _, last_ms, _ in rule.recent if (end_ms := last_ms + rule.policy.window_ms) > ctx.now]
        if ends_ms and "decay" not in rule.timers:
            ctx.schedule("decay", ends_ms[0])
