"""The panel's page of a large hold against that of a small one, each with its explanation."""

import statistics
import time
from collections.abc import Iterator

from holdback.schemas.topics import Topic

from .engines import staged
from .figures import TIMES, Figure, Figures
from .load import require
from .peers.ledger import Json
from .wire import Wire, wait_for

_PAGE = 1000
_REQUESTS = 40
_STAYING_ONE_IN = 5


def _events(rule: str, held: int) -> Iterator[Json]:
    numbers = range(held + held // (_STAYING_ONE_IN - 1))
    for first in range(0, len(numbers), _PAGE):
        entries = [{"id": f"sku-{n}", "data": _data(n)} for n in numbers[first : first + _PAGE]]
        yield {"type": "adopt", "rule": rule, "records": entries}
    for n in numbers:
        if n % _STAYING_ONE_IN:
            yield {"type": "deletion", "rule": rule, "id": f"sku-{n}", "batch": f"batch-{n % 7}"}


def _data(number: int) -> Json:
    category = "Garden" if number % _STAYING_ONE_IN else "Kitchen"
    return {"title": f"Enamel mug {number}", "category": category, "cents": number * 7919 % 10_000}


def _hold(wire: Wire, rule: str, held: int) -> None:
    """With a limit of 0, the first deletion trips the breaker and all the others join its hold."""
    settings = {"deletion_delay": 1, "max_count": 0}
    wire.client.send({"type": "rule.put", "rule": rule, "actor": "benchmark", "settings": settings})
    before = wire.size(Topic.RECORD_OUTCOMES)
    wire.send(Topic.RECORDS, _events(rule, held))
    wait_for(lambda: wire.size(Topic.RECORD_OUTCOMES) >= before + held, "the hold", 0.5)


def hold_page(brokers: str, size: int) -> Figures:
    sizes = {"small": 1000, "large": size}
    with staged(brokers) as stage:
        worker = stage.holdback()
        worker.wait_ready()
        for rule, held in sizes.items():
            _hold(stage.wire, rule, held)
        time.sleep(5)
        with worker.http() as http:
            rounds = [
                [http.get(f"/rules/{rule}/stops/1").raise_for_status() for rule in sizes] for _ in range(_REQUESTS)
            ]
            for (rule, held), page in zip(sizes.items(), rounds[-1], strict=True):
                require(f"the {rule} hold", http.get(f"/v1/rules/{rule}").json()["counts"]["held"], held)
                require(f"the {rule} hold's explanation", "category is Garden" in page.text, True)
    small_ms, large_ms = (
        1000 * statistics.median(page.elapsed.total_seconds() for page in pages) for pages in zip(*rounds, strict=True)
    )
    yield Figure("The page of a hold of 1,000", small_ms, "ms")
    yield Figure(f"The page of a hold of {size:,}", large_ms, "ms")
    yield Figure("The larger against the smaller", large_ms / small_ms, TIMES, at_most=2)
