"""How long each task is silent when a third worker joins two that are under load, and when it leaves."""

import json
import re
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, takewhile

from holdback.schemas.topics import Topic, partition_for

from .engines import Engine, staged
from .figures import Figure, Figures
from .latency import PER_SECOND
from .load import Expected, Load, require
from .wire import wait_for

_PARTITIONS = 6
_SETTLE_S = 3
_LONGEST_S = 600


def _owners(workers: list[Engine]) -> dict[int, Engine]:
    """Waits until each worker is ready, and they have an equal share of the partitions."""

    def shared() -> dict[int, Engine] | None:
        logged = {worker: re.findall(r"Taking partitions (\[.*?\])", worker.log()) for worker in workers}
        shares = {worker: json.loads(taken[-1] if taken else "[]") for worker, taken in logged.items()}
        owners = {partition: worker for worker, share in shares.items() for partition in share}
        is_even = {len(share) for share in shares.values()} == {_PARTITIONS // len(workers)}
        return owners if is_even and len(owners) == _PARTITIONS else None

    owners = wait_for(shared, "the workers to share the partitions")
    for worker in workers:
        worker.wait_ready()
    time.sleep(_SETTLE_S)
    return owners


def _longest_silence_s(heard: list[float], begin: float, end: float) -> float:
    return max(later - earlier for earlier, later in pairwise([begin, *(at for at in heard if begin < at < end), end]))


def rebalance(brokers: str, size: int) -> Figures:
    load, done = Load(_LONGEST_S * PER_SECOND, rules=48, records=10_000), threading.Event()
    with staged(brokers, _PARTITIONS) as stage, ThreadPoolExecutor(1) as pool:
        wire, two = stage.wire, [stage.holdback(load.rule_names) for _ in range(2)]
        _owners(two)
        with wire.watch(Topic.RECORD_OUTCOMES) as seen:
            sending = pool.submit(wire.pace, Topic.RECORDS, takewhile(lambda _: not done.is_set(), load), PER_SECOND)
            try:
                _owners(two)
                steady_from = time.time()
                steps = [(_owners(two), time.time())]
                third = stage.holdback(load.rule_names)
                steps.append((_owners([*two, third]), time.time()))
                third.process.terminate()
                steps.append((_owners(two), time.time()))
            finally:
                done.set()
            expected = Expected(Load(len(sending.result()), load.rules, load.records))
            wait_for(lambda: len(seen) >= expected.count, "the last outcomes")
        expected.check("Holdback", wire.read(Topic.RECORD_OUTCOMES))
    heard = defaultdict(list)
    for outcome, at in seen:
        heard[partition_for(outcome["rule"], _PARTITIONS)].append(at)
    require("The partitions that had load", len(heard), _PARTITIONS)
    steady_s = max(_longest_silence_s(times, steady_from, steps[0][1]) for times in heard.values())
    yield Figure("The longest silence of a task, with no rebalance", steady_s, "s")
    for what, ((before, begin), (after, end)) in zip(("joins", "leaves"), pairwise(steps), strict=True):
        silences = {partition: _longest_silence_s(times, begin, end) for partition, times in heard.items()}
        moved = [silences.pop(partition) for partition in before if before[partition] is not after[partition]]
        yield Figure(f"A third worker {what}: of {_PARTITIONS} partitions, it moves", len(moved), "", at_most=2)
        yield Figure("The longest silence of a task that stays", max(silences.values()), "s", at_most=1)
        yield Figure("And of one that moves", max(moved), "s")
