"""The notices task on a manual clock, with shorthand for its events. Every outcome is checked against its model."""

from collections import Counter

from holdback.agents.context import Budget
from holdback.agents.notices import views
from holdback.schemas.catalog import MODELS
from holdback.schemas.jsontext import dumps, loads
from holdback.schemas.limits import MAX_MESSAGE_BYTES
from holdback.schemas.times import format_time, parse_duration, to_ms
from holdback.schemas.topics import Side, Topic
from holdback.streams.driver import START_MS
from holdback.streams.messages import Message
from holdback.streams.task import Task
from holdback.tables.store import MemoryStore

TENANT = "acme"


def when(offset):
    """The time that lies `offset` after the clock's start."""
    return format_time(START_MS + to_ms(parse_duration(offset)))


def brief(outcomes, *fields):
    """Each outcome's type, with whichever of `fields` it has."""
    if not fields:
        return [outcome["type"] for outcome in outcomes]
    return [(outcome["type"], *(outcome[name] for name in fields if name in outcome)) for outcome in outcomes]


class Desk:
    def __init__(self, budget=Budget(), *, crashing=False, store=None):  # noqa: B008
        """With `crashing`, all that is in memory is dropped after every commit, even in the middle of a job."""
        self.store = store or MemoryStore()
        self.now_ms = START_MS
        self.log = []
        self.batches = []
        self._budget, self._crashing = budget, crashing
        self._task = Task(Side.NOTICES, self.store, budget=budget)
        self._seqs = Counter({key[1:]: int(seq) for key, seq in self.store.scan(b"T", b"U", 100)})

    def send(self, kind, **fields):
        value = dumps({"type": kind, "tenant": TENANT, **fields})
        offset, first = self._task.positions.get(Topic.NOTICES, 0), len(self.log)
        message = Message(Topic.NOTICES, 0, offset, self.now_ms, None, value)
        self._task.events.append(message)
        while self._task.busy:
            self._task.decide()
            if batch := self._task.take_batch():
                self._commit(batch)
            if self._crashing:
                self._task = Task(Side.NOTICES, self.store, budget=self._budget)
                if self._task.positions.get(Topic.NOTICES, 0) == offset:
                    self._task.events.append(message)
        return self.log[first:]

    def advance(self, duration):
        self.now_ms += to_ms(parse_duration(duration))
        return self.send("tick")

    def notify(self, request_id, recipients=("ann",), **fields):
        fields = {"definition": "review", "title": f"Title of {request_id}", **fields}
        return self.send("notification", request_id=request_id, recipients=list(recipients), **fields)

    def cancel(self, request_id=None, **fields):
        if isinstance(fields.get("recipients"), range):
            fields["recipients"] = list(fields["recipients"])
        return self.send("cancellation", request_id=request_id, **fields)

    def read(self, notice_id):
        return self.send("read", notice_id=notice_id)

    def redact(self, request_id):
        return self.send("redact", request_id=request_id)

    def retire(self, definition="review"):
        return self.send("retire", definition=definition)

    def claim(self, delivery_id="a/ann/email", sender="one"):
        return self.send("delivery.claim", delivery_id=delivery_id, sender=sender)

    def report(self, attempt=1, delivery_id="a/ann/email", **fields):
        return self.send("delivery.result", delivery_id=delivery_id, attempt=attempt, **fields)

    def report_recall(self, attempt=1, delivery_id="a/ann/email", **fields):
        return self.send("recall.result", delivery_id=delivery_id, attempt=attempt, **fields)

    def inbox(self, recipient="ann", **paging):
        return views.inbox(self.store, TENANT, recipient, **paging)

    def history(self, request_id, **paging):
        return views.request_history(self.store, TENANT, request_id, **paging)

    def requests_for(self, recipient="ann", **options):
        return views.recipient_requests(self.store, TENANT, recipient, self.now_ms, **options)

    def recipients_of(self, request_id, **options):
        return views.request_recipients(self.store, TENANT, request_id, self.now_ms, **options)

    def rows(self):
        """Everything stored, the header included."""
        rows, start = {}, b""
        while page := self.store.scan(start, b"\xff", 10_000):
            rows.update(page)
            start = page[-1][0] + b"\0"
        return rows

    def copies_of(self, text):
        return sum((key + value).count(text.encode()) for key, value in self.rows().items())

    def _commit(self, batch):
        assert all(len(key) + len(value or b"") <= MAX_MESSAGE_BYTES for key, value in batch.writes)
        self.store.write(batch.writes)
        self.batches.append(batch)
        for topic, key, value in batch.outputs:
            assert len(value) <= MAX_MESSAGE_BYTES
            outcome = loads(value)
            MODELS[topic][outcome["type"]].model_validate(outcome, extra="forbid")
            if topic is not Topic.REJECTED:
                self._seqs[key] += 1
                assert (topic, key.decode()) == (Topic.NOTICE_OUTCOMES, outcome["tenant"])
                assert outcome["seq"] == self._seqs[key]
            self.log.append(outcome)


def assert_everything_is_dropped(desk):
    """Once all history has ended, only the header and each tenant's seq are left."""
    desk.advance("800d")
    assert {key[:1] for key in desk.rows()} <= {b"#", b"T"}
