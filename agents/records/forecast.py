"""What a command would do if it were applied now. The agent checks a sender's figures by it, and previews show it.

It changes nothing, and like a job it keeps its cursor in the `Forecast`, so it can be dropped at any yield.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

from ...schemas import commands
from ...schemas.times import to_ms
from ..context import Work
from . import blocks, counts, growth, marks, selection
from .state import Approval, Deletion, Expectation, Forecast, Mark, RecordTables, Rule, Withdrawal


def make(tables: RecordTables, rule: Rule, command: commands.Command, now_ms: int, seen: Forecast) -> Work:
    """The command must be one that the rule would accept."""
    count = _Count(tables, rule, now_ms, seen)
    steps = count.steps(command)
    while seen.step < len(steps):
        yield from steps[seen.step]() or ()
        seen.step, seen.after, seen.after_id = seen.step + 1, 0, ""


class _Count:
    def __init__(self, tables: RecordTables, rule: Rule, now_ms: int, seen: Forecast) -> None:
        self._tables, self._rule, self._now_ms, self._seen = tables, rule, now_ms, seen

    def steps(self, command: commands.Command) -> list[Callable[[], Work | None]]:
        rule, hold = self._rule, self._rule.stops.get("breaker")
        match command:
            case commands.Release(ids=list(ids)) | commands.Keep(ids=list(ids)) | commands.Restore(ids=list(ids)):
                return [lambda: self._ids(command.type, list(dict.fromkeys(ids)))]
            case commands.Release(where=commands.Where() as where) | commands.Keep(where=commands.Where() as where):
                return [lambda: self._selected(command.type, where.as_stored(), rule.held_through)]
            case commands.Withdraw():
                return [lambda: self._withdraw(command), lambda: self._merged_into_erased(command)]
            case commands.Release():
                return [self._release]
            case commands.Keep() if hold and hold.counted:
                return [lambda: self._add("kept", hold.counted.waiting if hold.counted else 0)]
            case commands.Discard():
                return [lambda: self._evaluate(rule)]
            case commands.Resume() if not hold:
                return [self._deferred_creates, lambda: self._unfrozen_marks(command.stop_id), self._resume]
            case commands.Resume():
                return [self._still_releasing]
            case commands.Restore():
                return self._restore(command.stop_id, command.batches or [])
            case commands.Repair():
                return self._repair(command.listings, command.batches)
            case commands.RulePut():
                after = deepcopy(rule)
                after.policy = rule.policy.patched(command.settings.model_dump(exclude_unset=True))
                steps = [lambda: self._purges(after), lambda: self._due_marks(after), lambda: self._put(after)]
                return [*steps, self._still_releasing] if self._quickens(after) else [*steps]
            case commands.Expect() if not hold and self._would_trip_without(command):
                return [lambda: self._expect(command.count)]
        return []

    def _add(self, name: str, count: int = 1) -> None:
        if count:
            self._seen.counts[name] = self._seen.counts.get(name, 0) + count

    def _waiting(self, through: int) -> Iterator[Deletion]:
        name, seen = self._rule.name, self._seen
        for (_, seen.after), each in self._tables.waiting.scan(
            name, after=(name, max(seen.after, self._rule.waiting_after))
        ):
            if seen.after > through:
                return
            yield each

    def _withdrawals(self) -> Iterator[Withdrawal]:
        name, seen = self._rule.name, self._seen
        start = name, max(seen.after, self._rule.purged_through)
        for (_, seen.after), each in self._tables.withdrawals.scan(name, after=start):
            yield each

    def _tally(self, name: str, found: Iterator[Any], counts_if: Callable[[Any], object]) -> Work:
        for each in found:
            self._add(name, bool(counts_if(each)))
            yield

    def _marks(self) -> Iterator[Mark]:
        name, seen = self._rule.name, self._seen
        for (_, seen.after_id), mark in self._tables.marks.scan(name, after=(name, seen.after_id)):
            yield mark

    def _ids(self, action: str, ids: list[str]) -> Work:
        while self._seen.after < len(ids):
            record_id = ids[self._seen.after]
            effect = selection.effect_on(action, self._tables.rows.get((self._rule.name, record_id)))
            unblocks = action == "restore" and blocks.find(self._tables, self._rule, record_id) is not None
            self._add("unblocked", unblocks)
            self._add(effect, not (unblocks and effect == "unaffected"))
            self._seen.after += 1
            self._tables.txn.touched += 1
            yield

    def _withdraw(self, command: commands.Withdraw) -> None:
        for record_id in dict.fromkeys(command.ids):
            row = self._tables.rows.get((self._rule.name, record_id))
            self._add(selection.effect_on("withdraw", row))
            self._add("unknown", row is None)
            self._add("blocked", command.block and blocks.find(self._tables, self._rule, record_id) is None)
            self._add("purged", command.erase)

    def _merged_into_erased(self, command: commands.Withdraw) -> Work:
        tables, name, seen = self._tables, self._rule.name, self._seen
        for (_, seen.after_id), row in tables.rows.scan(name, after=(name, seen.after_id)) if command.erase else ():
            if selection.is_merged_into(tables, name, row, command.ids) and seen.after_id not in command.ids:
                self._add("purged")
                self._add("blocked", command.block and blocks.find(tables, self._rule, seen.after_id) is None)
            yield

    def _still_releasing(self) -> Work:
        """The rest of a release by `where`."""
        hold, seen = self._rule.stops.get("breaker"), self._seen
        if hold is None or (chosen := hold.releasing) is None:
            return
        seen.after = max(seen.after, chosen.after)
        yield from self._selected("release", chosen.where, chosen.approval.through)

    def _selected(self, action: str, where: dict[str, Any], through: int) -> Work:
        for deletion in self._waiting(through):
            if selection.matches(self._tables, self._rule.name, deletion, where):
                self._add("kept" if action == "keep" else "blanked" if deletion.fields else "withdrawn")
            yield

    def _release(self) -> None:
        after = deepcopy(self._rule)
        counts.release(after, after.stops["breaker"].counted, self._now_ms)
        self._evaluate(after)
        if not self._seen.trips:
            self._add("unapproved", after.waiting - (after.release.waiting if after.release else 0))

    def _evaluate(self, after: Rule) -> None:
        """All that waits goes, each when its delay ends, or else none of it does."""
        self._seen.trips = counts.would_trip(after, self._now_ms)
        if not self._seen.trips:
            self._add("withdrawn", after.waiting - after.blankings)
            self._add("blanked", after.blankings)

    def _would_trip_without(self, command: commands.Expect) -> bool:
        """An earlier announcement that the command outlasts is left out, as it may end before the deletions go."""
        rule = self._rule
        if rule.expectation and command.until and rule.expectation.until < to_ms(command.until):
            rule = deepcopy(rule)
            rule.expectation = None
        return counts.would_trip(rule, self._now_ms)

    def _expect(self, count: int) -> None:
        """What waits now, and would have been held without the announcement."""
        after = deepcopy(self._rule)
        after.expectation = Expectation(count, count, self._now_ms + 1, Approval(0))
        self._evaluate(after)

    def _deferred_creates(self) -> Work:
        name, seen = self._rule.name, self._seen
        start = name, max(seen.after, self._rule.flushed_through)
        for (_, seen.after), deferred in self._tables.deferred.scan(name, after=start) if self._rule.waiting else ():
            seen.creates += deferred.outcome is None and not self._tables.rows[name, deferred.id].in_target
            yield

    def _unfrozen_marks(self, stop_id: int) -> Work:
        """Marks whose grace has ended during a clear burst become deletions when it is resumed."""
        stop = self._rule.stops.get("clear_burst")
        for mark in self._marks() if stop and stop.stop_id == stop_id else ():
            self._count_mark(mark, marks.is_due(self._rule.policy, mark, self._now_ms))
            yield

    def _count_mark(self, mark: Mark, is_due: bool) -> None:
        self._seen.due_marks += is_due
        self._seen.due_spiked += is_due and mark.spike

    def _resume(self) -> None:
        after = deepcopy(self._rule)
        after.waiting, after.spiked = after.waiting + self._seen.due_marks, after.spiked + self._seen.due_spiked
        after.known += self._seen.creates
        if 0 < after.doubles_at <= after.known:
            growth.begin_burst(after, self._now_ms)
        self._evaluate(after)

    def _restore(self, stop_id: int | None, batches: list[str]) -> list[Callable[[], Work | None]]:
        through = selection.still_approved(self._rule, stop_id)
        return [
            lambda: self._tally("kept", self._waiting(through), lambda each: stop_id or each.batch in batches),
            lambda: self._tally("restored", self._withdrawals(), lambda each: selection.undoes(each, stop_id, batches)),
        ]

    def _repair(self, listings: list[str], batches: list[str]) -> list[Callable[[], Work | None]]:
        waiting, gone = self._waiting(self._rule.deletions), self._withdrawals()
        return [
            lambda: self._tally("voided", self._marks(), lambda mark: selection.rests_on(mark, listings)),
            lambda: self._tally("kept", waiting, lambda each: selection.cites(each, listings, batches)),
            lambda: self._tally("candidates", gone, lambda each: selection.is_suspect(each, listings, batches)),
        ]

    def _purges(self, after: Rule) -> Work:
        retention_ms = after.policy.retention_ms
        for withdrawal in self._withdrawals() if retention_ms < self._rule.policy.retention_ms else ():
            if withdrawal.purge_due_ms(retention_ms) > self._now_ms:
                return
            self._add("purged")
            yield

    def _due_marks(self, after: Rule) -> Work:
        """Marks that the new settings turn into deletions at once."""
        old, new, now_ms = self._rule.policy, after.policy, self._now_ms
        for mark in self._marks() if marks.settings(old) != marks.settings(new) else ():
            self._count_mark(mark, marks.is_due(new, mark, now_ms) and not marks.is_due(old, mark, now_ms))
            yield

    def _quickens(self, after: Rule) -> bool:
        """Whether new settings let go what `withdraw_rate` is keeping back. Any new rate starts with a turn."""
        is_paced = "pace" in self._rule.timers and after.policy.delete_policy == "propagate"
        return is_paced and after.policy.withdraw_rate != self._rule.policy.withdraw_rate

    def _put(self, after: Rule) -> None:
        rule, seen = self._rule, self._seen
        if after.policy.delete_policy == "ignore" and rule.policy.delete_policy != "ignore":
            self._add("kept", rule.waiting)
            self._add("voided", rule.marked)
            return
        if "clear_burst" not in rule.stops:
            after.waiting, after.spiked = after.waiting + seen.due_marks, after.spiked + seen.due_spiked
        sooner = after.policy.deletion_delay_ms < rule.policy.deletion_delay_ms or after.waiting > rule.waiting
        if "breaker" not in rule.stops and (sooner or self._quickens(after) or counts.would_trip(rule, self._now_ms)):
            self._evaluate(after)
