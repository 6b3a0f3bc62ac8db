"""What a recipient costs in state and in CPU time, as ratios to another installation of Holdback.

Usage: python -m benchmarks.recipients OTHER-PYTHON
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import closing
from pathlib import Path
from typing import Any, Final

from holdback.schemas.times import format_time
from holdback.schemas.topics import Side
from holdback.streams.driver import START_MS, ManualLog

_REQUESTS: Final = 50
_RECIPIENTS: Final = 200
_ROUNDS: Final = 7
# For each case, the fields of its requests, and how many milliseconds pass afterwards.
_CASES: Final[dict[str, tuple[dict[str, Any], int]]] = {
    "shown at once": ({}, 0),
    "shown after a delay": ({"delay": 60}, 60_000),
    "folded": ({"fold_key": "f"}, 0),
    "still delayed": ({"delay": 60}, 0),
}


def measure(fields: dict[str, Any], wait_ms: int) -> tuple[float, float]:
    """Bytes of keys and values, and microseconds, for each recipient of a request with one channel."""
    recipients = [f"user-{number:06}" for number in range(_RECIPIENTS)]
    common = {"type": "notification", "tenant": "acme", "definition": "d", "title": "t", "channels": ["email"]}
    events = [common | fields | {"request_id": f"request-{n:06}", "recipients": recipients} for n in range(_REQUESTS)]
    tick = {"type": "tick", "at": format_time(START_MS + wait_ms)}
    lines = [json.dumps(event).encode() for event in (*events, tick)]
    with tempfile.TemporaryDirectory() as folder, closing(ManualLog(Path(folder))) as log:
        started_s = time.thread_time()
        for line in lines:
            deque(log.feed(line), maxlen=0)
        spent_s, store, size_bytes, start = time.thread_time() - started_s, log.stores[Side.NOTICES], 0, b"#"
        while rows := store.scan(start, b"\xff", 1000):
            size_bytes, start = size_bytes + sum(len(key) + len(value) for key, value in rows), rows[-1][0] + b"\0"
    return size_bytes / _REQUESTS / _RECIPIENTS, spent_s * 1e6 / _REQUESTS / _RECIPIENTS


def compare(other_python: str) -> None:
    """The two take turns, and the best round of each counts."""
    rounds: dict[str, list[dict[str, list[float]]]] = {other_python: [], sys.executable: []}
    for _ in range(_ROUNDS):
        for python, results in rounds.items():
            results.append(json.loads(subprocess.check_output([python, "-P", __file__])))
    for case in _CASES:
        before, after = (min(result[case] for result in rounds[python]) for python in (other_python, sys.executable))
        figures = (
            f"{a:.0f} -> {b:.0f} {unit} ({b / a:.2f}x)"
            for a, b, unit in zip(before, after, ("bytes", "µs"), strict=True)
        )
        print(f"{case}: {', '.join(figures)}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        compare(sys.argv[1])
    else:
        print(json.dumps({case: measure(*arguments) for case, arguments in _CASES.items()}))
