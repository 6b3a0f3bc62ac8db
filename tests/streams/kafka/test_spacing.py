from types import SimpleNamespace

import pytest

from holdback.schemas.topics import Side
from holdback.streams.kafka import spacing
from holdback.streams.messages import Message
from holdback.streams.task import Task
from holdback.tables.store import MemoryStore


@pytest.mark.parametrize(
    ("side", "arrivals", "commits"),
    [
        (Side.NOTICES, {0: "delivery.claim", 5: "delivery.result", 9: "delivery.claim"}, [(0, 1), (25, 2)]),
        (Side.NOTICES, {0: "delivery.claim", 5: "delivery.result", 9: "cancellation"}, [(0, 1), (9, 2)]),
        (Side.NOTICES, {0: "cancellation", 5: "cancellation", 9: "cancellation"}, [(0, 1), (25, 2)]),
        (Side.RECORDS, {0: "change", 5: "cancellation"}, [(0, 1), (25, 1)]),
    ],
)
def test_only_a_lone_cancellation_brings_a_commit_forward(monkeypatch, side, arrivals, commits):
    now_s, coming, found = 0, {ms / 1000: kind for ms, kind in arrivals.items()}, []

    def sleep(seconds):
        nonlocal now_s
        now_s = round(now_s + seconds, 6)

    def fetch(timeout_s, limit):
        sleep(max(0, min([timeout_s, *(at - now_s for at in coming)])))
        kinds = [coming.pop(at) for at in sorted(coming) if at <= now_s]
        return [Message(side.inputs[0], 0, 0, 0, None, f'{{"type":"{kind}"}}'.encode()) for kind in kinds]

    monkeypatch.setattr(spacing, "time", SimpleNamespace(monotonic=lambda: now_s, sleep=sleep))
    spaced = spacing.CommitSpacing(Task(side, MemoryStore()).urgent_text)
    while coming:
        messages = spaced.gather(fetch, 1, 100)
        spaced.begin_commit()
        found.append((round(now_s * 1000), len(messages)))
    assert found == commits
