"""One large rule from its first listing to a release, and what that does to the rest of the worker."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import count, takewhile

from holdback.schemas.commands import Release
from holdback.schemas.topics import Topic

from .engines import Stage, staged
from .figures import TIMES, Figure, Figures
from .latency import PER_SECOND, p99_ms
from .load import require
from .peers.ledger import Json
from .throughput import steady_rate
from .wire import Wire, wait_for

_CHANGELOG = "records-changelog"
_PAGE = 1000


def listing_events(rule: str, name: str, records: int) -> Iterator[Json]:
    about = {"rule": rule, "listing": name}
    yield about | {"type": "listing.start", "watermark": name}
    for first in range(0, records, _PAGE):
        numbers = range(first, min(first + _PAGE, records))
        entries = [{"id": f"sku-{n}", "data": {"title": "Enamel mug, 350 ml", "cents": n}} for n in numbers]
        yield about | {"type": "listing.page", "records": entries}
    yield about | {"type": "listing.end", "count": records, "complete": True}


def _list(wire: Wire, rule: str, name: str, records: int) -> tuple[float, int]:
    """The seconds until the listing is accepted, and the changelog records that it took."""
    events, before = list(listing_events(rule, name, records)), wire.size(_CHANGELOG)
    with wire.watch(Topic.RULE_OUTCOMES) as seen:
        started = time.time()
        wire.send(Topic.RECORDS, events)
        answer, at = wait_for(lambda: next((pair for pair in seen if pair[0].get("listing") == name), None), name)
    require(name, (answer["type"], answer.get("count"), answer.get("marked")), ("listing.accepted", records, 0))
    return at - started, wire.size(_CHANGELOG) - before


def _hold(wire: Wire, rule: str, records: int) -> None:
    before = wire.size(Topic.RECORD_OUTCOMES)
    wire.client.send({"type": "rule.put", "rule": rule, "actor": "benchmark", "settings": {"deletion_delay": 1}})
    wire.client.send({"type": "truncate", "rule": rule})
    wait_for(lambda: wire.size(Topic.RECORD_OUTCOMES) >= before + records, "the hold", 0.5)
    time.sleep(3)


def _cancellations(name: str) -> Iterator[Json]:
    """A notification that is shown at once, and then its cancellation, over and over."""
    for number in count():
        about = {"tenant": f"tenant-{number % 16}", "request_id": f"{name}-{number}"}
        yield about | {"type": "notification", "definition": "late", "recipients": [number % 997], "title": "Delayed"}
        yield about | {"type": "cancellation"}


def _cancel_p99_ms(wire: Wire, events: Iterator[Json]) -> float:
    with wire.watch(Topic.NOTICE_OUTCOMES) as seen:
        appended = [pair for pair in wire.pace(Topic.NOTICES, events, PER_SECOND) if pair[0]["type"] == "cancellation"]
        wait_for(lambda: sum(o["type"] == "cancelled" for o, _ in seen) >= len(appended), "the cancellations", 0.5)
    visible = {outcome["request_id"]: at for outcome, at in seen if outcome["type"] == "cancelled"}
    return p99_ms(visible[event["request_id"]] - at for event, at in appended)


def _cancel_for(wire: Wire, name: str, seconds: float) -> float:
    return _cancel_p99_ms(
        wire, (e for _, e in zip(range(int(seconds * PER_SECOND)), _cancellations(name), strict=False))
    )


def _release_beside_cancellations(stage: Stage, rule: str, records: int) -> Figures:
    wire = stage.wire
    _cancel_for(wire, "warm-up", 5)
    alone = _cancel_for(wire, "alone", 20)
    yield Figure("A cancellation, p99", alone, "ms")
    goal, started = wire.size(Topic.RECORD_OUTCOMES) + records, time.monotonic()
    wire.client.send(Release(rule=rule, actor="benchmark", stop_id=1, count=records))
    numbered = takewhile(
        lambda pair: pair[0] % 500 or wire.size(Topic.RECORD_OUTCOMES) < goal, enumerate(_cancellations("beside"))
    )
    beside = _cancel_p99_ms(wire, (event for _, event in numbered))
    yield Figure(f"A release of {records:,}, meanwhile", time.monotonic() - started, "s")
    yield Figure("A cancellation during that release, p99", beside, "ms")
    yield Figure("During the release against without it", beside / alone, TIMES, at_most=3)


def large_rule(brokers: str, size: int) -> Figures:
    with staged(brokers) as stage:
        wire, worker = stage.wire, stage.holdback()
        worker.wait_ready()
        _list(wire, "small", "warm-up", size // 1000)
        tenth_s, _ = _list(wire, "tenth", "first", size // 10)
        whole_s, written = _list(wire, "large", "first", size)
        yield Figure(f"A listing of {size:,}", size / whole_s, "entries/s")
        yield Figure("Its time against that of a tenth as many", whole_s / tenth_s, TIMES, at_most=12)
        again_s, rewritten = _list(wire, "large", "again", size)
        yield Figure("The same listing again", size / again_s, "entries/s")
        yield Figure("Its changelog records against the first's", rewritten / written, TIMES, at_most=0.05)
        yield Figure("Peak memory so far", worker.peak_megabytes(), "MB", at_most=1000)
        _hold(wire, "large", size)
        yield from _release_beside_cancellations(stage, "large", size)
        yield Figure("Peak memory", worker.peak_megabytes(), "MB", at_most=1000)
        found = Counter(outcome["type"] for outcome in wire.read(Topic.RECORD_OUTCOMES) if outcome["rule"] == "large")
        require("the large rule's outcomes", found, dict.fromkeys(("created", "held", "withdrawn"), size))


def notices(brokers: str, size: int) -> Figures:
    requests, recipients = size // 100, 20
    with staged(brokers) as stage:
        about = {"type": "notification", "definition": "late", "title": "Delayed", "channels": ["email"]}
        stage.wire.send(
            Topic.NOTICES,
            (
                about | {"tenant": f"tenant-{n % 16}", "request_id": n, "recipients": list(range(n, n + recipients))}
                for n in range(requests)
            ),
        )
        shown = requests * recipients
        due = {"accepted": requests, "notice.shown": shown, "delivery.queued": shown}
        rate = steady_rate(stage, stage.holdback(), Topic.NOTICE_OUTCOMES, sum(due.values()), 0.1).rate
        require("the outcomes", Counter(outcome["type"] for outcome in stage.wire.read(Topic.NOTICE_OUTCOMES)), due)
    yield Figure("Notices shown, each with a delivery queued", rate * shown / sum(due.values()), "notices/s")
