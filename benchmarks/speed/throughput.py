"""Events a second: beside the peers, restoring, and as rules and records grow."""

import shutil
import time
from collections.abc import Callable
from typing import NamedTuple

from holdback.schemas.topics import Side, Topic
from holdback.streams.kafka.topics import changelog_name

from .engines import STREAMS_FOR_THROUGHPUT, Engine, Stage, staged
from .figures import TIMES, Figure, Figures
from .load import Expected, Load
from .wire import wait_for

_TWO = "Holdback with two processes"
_SETTLED_S = 6
"""Longer than any engine's commit interval."""


class Steady(NamedTuple):
    rate: float
    """A second."""
    per_cpu_second: float


def steady_rate(stage: Stage, engine: Engine, topic: Topic, outcomes: int, warm_share: float) -> Steady:
    """The rate of outcomes, from the first commit after the warm-up to the last one that left work to do.

    It only asks the broker where the topic ends, so that no consumer competes with the engine for the processor.
    """
    commits = [(time.monotonic(), 0, 0.0)]

    def finished() -> bool:
        size, now = stage.wire.size(topic), time.monotonic()
        if size > commits[-1][1]:
            commits.append((now, size, engine.cpu_seconds()))
        elif now - commits[-1][0] > _SETTLED_S:
            engine.log()
            return size >= outcomes
        return False

    wait_for(finished, "the outcomes", 0.1)
    steady = [commit for commit in commits[1:] if warm_share * outcomes <= commit[1] < outcomes]
    if len(steady) < 2:
        raise RuntimeError("the run was too short to measure: use a larger --size")
    seconds, count, cpu_seconds = (last - first for first, last in zip(steady[0], steady[-1], strict=True))
    return Steady(count / seconds, count / cpu_seconds)


def _run(stage: Stage, name: str, start: Callable[[Stage], Engine], load: Load, warm: int) -> Steady:
    expected = Expected(load)
    stage.wire.send(Topic.RECORDS, load)
    steady = steady_rate(stage, start(stage), Topic.RECORD_OUTCOMES, expected.count, warm / load.events)
    expected.check(name, stage.wire.read(Topic.RECORD_OUTCOMES))
    return Steady(*(rate * load.events / expected.count for rate in steady))


def _figures(name: str, steady: Steady, engine: Engine) -> Figures:
    yield Figure(name, steady.rate, "events/s")
    yield Figure("Its CPU time for a million events", 1_000_000 / steady.per_cpu_second, "s")
    yield Figure("Its peak memory", engine.peak_megabytes(), "MB")


def _restore_rate(stage: Stage, engine: Engine) -> float:
    rows = stage.wire.size(changelog_name("", Side.RECORDS).lstrip("."))
    engine.process.terminate()
    engine.process.wait()
    shutil.rmtree(engine.data)
    engine.start()
    wait_for(lambda: "Taking partitions" in engine.log(), "the restore to begin")
    started = time.monotonic()
    engine.wait_ready()
    return rows / (time.monotonic() - started)


def throughput(brokers: str, size: int, peers: bool = True) -> Figures:
    warm = size // 5
    load = Load(warm + size, records=size // 16)
    with staged(brokers) as stage:
        ours = _run(stage, "Holdback", lambda stage: stage.holdback(load.rule_names), load, warm)
        yield from _figures("Holdback", ours, stage.engines[0])
        restored = _restore_rate(stage, stage.engines[0])
    yield Figure("Restore from the changelog", restored, "rows/s")
    yield Figure("Restore against processing", restored / ours.rate, TIMES, at_least=3)
    with staged(brokers) as stage:
        two = _run(stage, _TWO, lambda stage: stage.holdback(load.rule_names, processes=2), load, warm)
        yield from _figures(_TWO, two, stage.engines[0])
    others: list[tuple[str, Callable[[Stage], Engine], int, float]] = [
        # At its rate, the whole load would take a quarter of an hour.
        ("Stock Faust", Stage.faust, 20, 10),
        ("Quix Streams", Stage.quix, 1, 1.5),
        ("Kafka Streams", lambda stage: stage.streams(*STREAMS_FOR_THROUGHPUT), 1, 0.6),
    ]
    for name, start, divisor, target in others if peers else ():
        with staged(brokers) as stage:
            theirs = _run(stage, name, start, Load(load.events // divisor, records=load.records), warm // divisor)
            yield from _figures(name, theirs, stage.engines[0])
        yield Figure(f"Holdback against {name}", ours.rate / theirs.rate, TIMES, at_least=target)
        if name == "Kafka Streams":
            yield Figure(f"{_TWO} against {name}", two.rate / theirs.rate, TIMES, at_least=target)


def growth(brokers: str, size: int) -> Figures:
    """Each load creates all its records first, and is timed on the changes and deletions that follow."""

    def measure(rules: int, records: int) -> tuple[float, float]:
        load = Load(rules * records + size // 2, rules, records, created_first=True)
        with staged(brokers) as stage:
            steady = _run(stage, "Holdback", lambda stage: stage.holdback(load.rule_names), load, rules * records)
            return steady.rate, stage.engines[0].peak_megabytes()

    for small, large in (((1, size // 10), (1, size)), ((8, size // 40), (size // 100, 20))):
        rates = []
        for rules, records in (small, large):
            rate, megabytes = measure(rules, records)
            rates.append(rate)
            yield Figure(f"{rules:,} {TIMES} {records:,} records", rate, "events/s")
        yield Figure("The larger against the smaller", rates[1] / rates[0], TIMES, at_least=0.7)
        yield Figure("Its peak memory", megabytes, "MB", at_most=1000)
