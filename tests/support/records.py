"""A rig for the records side, which checks every call against a twin that crashes after each row."""

from collections import Counter

from holdback.agents.context import Budget
from holdback.agents.records.state import RecordTables
from holdback.schemas.catalog import MODELS
from holdback.schemas.jsontext import dumps, loads
from holdback.schemas.times import format_time, parse_duration, to_ms
from holdback.schemas.topics import Side, Topic
from holdback.streams.driver import ManualLog
from holdback.streams.task import Task
from holdback.tables.table import Transaction


class CrashingLog(ManualLog):
    """Commits as little as it can, and after each commit keeps only its store and its unread input."""

    def __init__(self, rows=1):
        """With more than one row to a commit, a job that spans commits also moves to a lane."""
        super().__init__(budget=Budget(rows=rows, turn_steps=None if rows == 1 else rows))

    def _commit(self, side):
        while (task := self._tasks[side]).busy:
            task.decide()
            if batch := task.take_batch():
                self.stores[side].write(batch.writes)
                yield from ((topic, value) for topic, _, value in batch.outputs)
            self._tasks[side] = fresh = Task(side, self.stores[side], budget=self._budget)
            fresh.events, fresh.commands = task.events, task.commands


class Outcomes(list):
    result = None
    """The last command's `result`, which is left out of the list."""

    def of(self, *types):
        return Outcomes(outcome for outcome in self if outcome["type"] in types)

    def one(self, kind):
        (outcome,) = self.of(kind)
        return outcome

    def ids(self, *types):
        return [outcome["id"] for outcome in self.of(*types)]

    @property
    def types(self):
        return [outcome["type"] for outcome in self]

    def __add__(self, other):
        return Outcomes([*self, *other])


def ids(*bounds):
    return [f"{number:03}" for number in range(*bounds)]


class Rig:
    """Drives the rule "r". Each method returns the outcomes that it caused."""

    def __init__(self, twin_rows=1, **settings):
        self.log, self.twin = ManualLog(), CrashingLog(twin_rows)
        self.states = []
        self._seqs = Counter()
        self._listings = 0
        if settings:
            assert self.put(**settings).types == ["applied"]

    def send(self, *events):
        outcomes = Outcomes()
        for event in events:
            value = dumps({"rule": "r", **event})
            published = list(self.log.feed(value))
            assert self.twin is None or list(self.twin.feed(value)) == published
            for topic, text in published:
                if not text:
                    self.states.append(None)
                    continue
                outcome = loads(text)
                MODELS[topic][outcome["type"]].model_validate_json(text, extra="forbid")
                if topic is not Topic.REJECTED:
                    self._seqs[topic, outcome["rule"]] += 1
                    assert outcome["seq"] == self._seqs[topic, outcome["rule"]]
                if outcome["type"] == "result":
                    outcomes.result = outcome
                    continue
                (self.states if topic is Topic.RULE_STATES else outcomes).append(outcome)
        return outcomes

    def time(self, offset="0s", sign=1):
        return format_time(self.log.clock_ms + sign * to_ms(parse_duration(offset)))

    def ago(self, duration):
        return self.time(duration, -1)

    def wait(self, duration="60s"):
        return self.send({"type": "tick", "at": self.time(duration)})

    def change(self, *record_ids, **fields):
        return self.send(*({"type": "change", "id": id, "data": {"name": id}, **fields} for id in record_ids))

    def delete(self, *record_ids, **fields):
        return self.send(*({"type": "deletion", "id": id, **fields} for id in record_ids))

    def command(self, kind, **fields):
        return self.send({"type": kind, "actor": "support", **fields})

    def put(self, **settings):
        return self.command("rule.put", settings=settings)

    def start(self, **fields):
        self._listings += 1
        name = f"L{self._listings}"
        return self.send({"type": "listing.start", "listing": name, "watermark": f"W{self._listings}", **fields})

    def page(self, entries):
        records = [{"id": entry, "data": {"name": entry}} if isinstance(entry, str) else entry for entry in entries]
        return self.send({"type": "listing.page", "listing": f"L{self._listings}", "records": records})

    def end(self, count, complete=True):
        return self.send({"type": "listing.end", "listing": f"L{self._listings}", "count": count, "complete": complete})

    def listing(self, entries, complete=True, **fields):
        return self.start(**fields) + self.page(entries) + self.end(len(entries), complete)

    def check(self, record_id, answer, predicate="all", **fields):
        return self.send({"type": "check.result", "id": record_id, "answer": answer, "predicate": predicate, **fields})

    def receipt(self, outcome, ok=True, **fields):
        return self.send({"type": "receipt", "id": outcome["id"], "seq": outcome["seq"], "ok": ok, **fields})

    def tables(self):
        return RecordTables(Transaction(self.log.stores[Side.RECORDS]))

    def rule(self):
        return self.tables().rules["r",]

    def status(self, record_id):
        row = self.tables().rows.get(("r", record_id))
        return row and self.rule().status_of(row)

    def audit(self):
        """Every kept count equals a recount, and every index agrees with the rows."""
        tables = self.tables()
        if (rule := tables.rules.get(("r",))) is None:
            return
        rows = {key[1]: row for key, row in tables.rows.scan("r")}
        waiting = {key[1]: deletion for key, deletion in tables.waiting.scan("r")}
        withdrawn = {key[1]: withdrawal.deletion.id for key, withdrawal in tables.withdrawals.scan("r")}
        assert {number: deletion.id for number, deletion in waiting.items()} == {
            row.waiting or row.blanking: id for id, row in rows.items() if row.waiting or row.blanking
        }
        assert rule.blankings == sum(bool(row.blanking and row.live) for row in rows.values())
        assert Counter({name: tally.waiting for name, tally in rule.fields.items()}) == Counter(
            name for deletion in waiting.values() for name in deletion.counted_as
        )
        for burst in rule.bursts:
            assert burst.deletions.waiting == sum(
                row.seniority < burst.rows or row.waiting <= burst.through for row in rows.values() if row.waiting
            )
        assert withdrawn == {row.withdrawal: id for id, row in rows.items() if row.withdrawal}
        assert all(number > rule.waiting_after for number in waiting)
        assert all(number > rule.purged_through for number in withdrawn)
        assert [key[1] for key, _ in tables.marks.scan("r")] == [id for id, row in rows.items() if row.marked]
        assert [key[1] for key, _ in tables.failures.scan("r")] == [id for id, row in rows.items() if row.failed]
        assert {key[1:] for key, _ in tables.natural_keys.scan("r")} == {
            (row.natural_key, id) for id, row in rows.items() if row.natural_key
        }
        assert rule.known == sum(row.in_target for row in rows.values())
        assert rule.unvouched == sum(r.in_target and r.listed and r.number >= rule.vouched_rows for r in rows.values())
        assert (rule.waiting, rule.withdrawn) == (len(waiting), len(withdrawn))
        assert rule.held == sum(number <= rule.held_through for number in waiting)
        groups = Counter(
            (each.cause, each.batch or "", each.first_listing or "")
            for number, each in waiting.items()
            if number <= rule.held_through
        )
        assert {key[1:]: count for key, count in tables.held_groups.scan("r")} == groups
        assert sorted(key[2:] for key, _ in tables.largest_groups.scan("r")) == sorted(groups)
        restorable = Counter(each.stop_id for _, each in tables.withdrawals.scan("r") if each.stop_id)
        assert Counter({hold.stop_id: hold.restorable for _, hold in tables.holds.scan("r")}) == restorable
        assert rule.spiked == sum(deletion.spike for deletion in waiting.values())
        assert rule.absences == sum(deletion.cause == "absence" for deletion in waiting.values())
        assert rule.respelled == sum(d.cause == "absence" and bool(rows[d.id].twin) for d in waiting.values())
        assert rule.marked == sum(row.marked for row in rows.values())
        assert rule.failed == sum(row.failed for row in rows.values()) + len(list(tables.refused_erasures.scan("r")))
        assert rule.deferred == len(list(tables.deferred.scan("r")))
        for span in (rule.release, *(stop.counted for stop in rule.stops.values())):
            assert span is None or span.waiting == sum(number <= span.through for number in waiting)
