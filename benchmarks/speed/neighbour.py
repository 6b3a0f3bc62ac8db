"""What a large rule's listing, truncate and release do to a small rule on the same partition."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from itertools import count, takewhile

from holdback.schemas.commands import Release
from holdback.schemas.topics import Topic

from .engines import staged
from .figures import TIMES, Figure, Figures
from .large import listing_events
from .latency import p99_ms
from .load import require
from .wire import Wire, wait_for

_PER_SECOND = 100


def _beside(wire: Wire, name: str, begin: Callable[[], object]) -> tuple[float, float]:
    """The neighbour's p99 in ms, and the seconds, until the large rule has done all that `begin` gave it."""

    def work() -> None:
        begin()
        # Nobody asked for it, so it changes nothing. The large rule says so once it has got that far.
        last = {"type": "check.result", "rule": "large", "id": f"probe-{name}", "answer": "present", "predicate": "all"}
        wire.send(Topic.RECORDS, [last])

    with wire.watch(Topic.RECORD_OUTCOMES, containing=b'"probe-') as seen:
        thread, started = threading.Thread(target=work), time.time()
        thread.start()
        numbers = takewhile(lambda _: all(outcome["rule"] != "large" for outcome, _ in seen[-200:]), count())
        changes = ({"type": "change", "rule": "neighbour", "id": f"probe-{name}-{n}", "data": {}} for n in numbers)
        appended = wire.pace(Topic.RECORDS, changes, _PER_SECOND)
        thread.join()
        wait_for(lambda: len(seen) > len(appended), "the neighbour's outcomes")
    visible = {outcome["id"]: at for outcome, at in seen}
    return p99_ms(visible[event["id"]] - at for event, at in appended), visible[f"probe-{name}"] - started


def neighbour(brokers: str, size: int) -> Figures:
    listing = list(listing_events("large", "first", size))
    with staged(brokers, partitions=1) as stage:
        wire = stage.wire
        stage.serve("[rules]\nlarge = {deletion_delay = 0}\n").wait_ready()
        _beside(wire, "warm-up", lambda: time.sleep(3))
        idle, _ = _beside(wire, "idle", lambda: time.sleep(15))
        yield Figure("A neighbour's change when idle, p99", idle, "ms")
        works: dict[str, Callable[[], object]] = {
            "listing": lambda: wire.send(Topic.RECORDS, listing),
            "truncate": lambda: wire.send(Topic.RECORDS, [{"type": "truncate", "rule": "large"}]),
            "release": lambda: wire.client.command(Release(rule="large", actor="benchmark", stop_id=1, count=size)),
        }
        for name, begin in works.items():
            beside, seconds = _beside(wire, name, begin)
            yield Figure(f"A {name} of {size:,}", seconds, "s")
            yield Figure("The neighbour's p99 meanwhile, against idle", beside / idle, TIMES, at_most=10)
        found = Counter(outcome["type"] for outcome in wire.read(Topic.RECORD_OUTCOMES) if outcome["rule"] == "large")
        require(
            "the large rule's outcomes", found, dict.fromkeys(("created", "held", "withdrawn"), size) | {"ignored": 5}
        )
