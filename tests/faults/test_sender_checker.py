"""The checker at a sender's receiver catches each broken promise, and nothing else."""

import json

import pytest

from benchmarks.faults.checker.senders import Findings, Post, Request, Tally, check
from benchmarks.faults.checker.topics import Entry


def event(time_s, type, **fields):
    return Entry("notices", 0, 0, time_s * 1000, None, json.dumps({"type": type, **fields}).encode())


def outcome(type, request_id):
    return event(0, type, notice_id=f"{request_id}/ann")._replace(topic="notice-outcomes")


def claim(request_id):
    return event(111, "delivery.claim", delivery_id=f"{request_id}/ann/hook")


def sent(request_id, id=None):
    return Post(id or request_id, "notice.delivered", {"notice_id": f"{request_id}/ann"})


def recall(request_id, of=None):
    return Post(
        f"recall-{request_id}", "notice.recalled", {"notice_id": f"{request_id}/ann", "recalls": of or request_id}
    )


# Each is appended at 100 s, and due at 110 s.
CANCELLED_S = {"standing": None, "early": 109, "unclaimed": 110.5, "late": 112, "orphan": 112}
REQUESTS = [Request(id, "shop", ["ann"], 10, cancelled_s) for id, cancelled_s in CANCELLED_S.items()]
SOUND = [
    *(event(100, "notification", request_id=id) for id in CANCELLED_S),
    *(outcome("notice.shown", id) for id in CANCELLED_S if id != "early"),
    *map(claim, ("standing", "late", "orphan")),
    event(112, "delivery.claim", delivery_id="unclaimed/ann/hook"),
    *(outcome("delivery.sent", id) for id in ("standing", "late")),
    *(outcome("recall.done", id) for id in ("late", "orphan")),
    *map(sent, ("standing", "standing", "late", "orphan")),
    *map(recall, ("late", "orphan")),
]


def judge(history):
    return check(REQUESTS, *([each for each in history if isinstance(each, kind)] for kind in (Entry, Post)))


def test_a_sound_history_passes_and_is_counted():
    assert judge(SOUND) == (Findings(), Tally(in_time=1, recalled=2, recalled_unreported=1, standing=1))


def recalled_and_reported(request_id):
    return [sent(request_id), recall(request_id), outcome("recall.done", request_id)]


@pytest.mark.parametrize(
    ("added", "removed", "finding", "request_id"),
    [
        ([outcome("notice.shown", "early")], None, "shown_though_cancelled_in_time", "early"),
        ([claim("early"), *recalled_and_reported("early")], None, "sent_though_cancelled_in_time", "early"),
        (recalled_and_reported("unclaimed"), None, "sent_though_cancelled_in_time", "unclaimed"),
        ([], recall("orphan"), "not_recalled", "orphan"),
        ([sent("late")], None, "not_recalled", "late"),
        ([recall("late", of="another")], recall("late"), "not_recalled", "late"),
        ([], outcome("recall.done", "late"), "recall_not_reported", "late"),
        ([], sent("standing"), "never_sent", "standing"),
        ([recall("standing")], None, "recalled_though_standing", "standing"),
        ([sent("standing", id="another")], None, "sent_under_two_ids", "standing"),
    ],
)
def test_a_planted_fault_is_caught(added, removed, finding, request_id):
    findings, _ = judge([each for each in SOUND if each != removed] + added)
    assert findings == Findings(**{finding: [f"{request_id}/ann"]})
    assert len(findings.problems()) == 1
