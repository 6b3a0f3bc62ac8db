"""One row's run: its topics, workers and load, and the verdict at the end."""

import random
import signal
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from holdback.admin.cli.broker.local_kafka import LocalKafka
from holdback.streams.kafka.cluster import Cluster
from holdback.streams.kafka.topics import ensure_topics

from .checker.topics import INPUTS, OUTPUTS, Entry, read
from .checker.verdict import Checker, Counts
from .load import Load
from .traffic import Traffic
from .worker import Worker

T = TypeVar("T")

INTERRUPTED = threading.Event()

_PATIENCE_S = 180
_STOP_S = 10
_MIX = {"created", "kept", "restored", "deletion", "held", "stop.ended", "listing.accepted", "marked", "absence"}
_MIX |= {"notice.shown", "notice.withdrawn", "delivery.granted", "delivery.refused", "delivery.recall"}


class Failed(Exception):
    """The fault could not be made to happen, or the workers did not get over it."""


@dataclass(frozen=True)
class Row:
    name: str
    play: Callable[["Trial"], None]
    nodes: int = 0
    """The size of a cluster of its own, if it harms brokers."""
    partitions: int = 2


@dataclass
class Result:
    name: str
    outcomes: int = 0
    counts: Counts | None = None
    longest_silence_s: float = 0
    evidence: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.counts == Counts() and bool(self.evidence) and not self.problems


class Trial:
    kafka: LocalKafka
    """Only in a row that has `nodes`."""

    def __init__(self, row: Row, seed: int, brokers: str, folder: Path, held: ExitStack) -> None:
        self.result, self.partitions = Result(row.name), row.partitions
        self.chance = random.Random(f"{seed}/{row.name}")
        self.prefix = f"faults-{uuid.uuid4().hex[:10]}"
        self.workers: list[Worker] = []
        self.mix = set(_MIX)
        """The kinds of outcome that the load must have caused."""
        self.load = Load(self.chance.getrandbits(32), row.partitions)
        self.held, self._folder = held, folder
        if row.nodes:
            self.kafka = LocalKafka(folder / "kafka", nodes=row.nodes)
            held.callback(self.kafka.kill)
            self.kafka.start()
        self.brokers = self.kafka.brokers if row.nodes else brokers
        self.cluster = Cluster(self.brokers, self.prefix, {})
        ensure_topics(self.cluster, row.partitions)
        if not row.nodes:
            held.callback(self._delete_topics)
        self.traffic = Traffic(self.load, self.brokers, self.prefix, row.partitions)
        held.callback(self.traffic.close)
        held.callback(self._kill_workers)

    def add_worker(self, more_config: str = "") -> Worker:
        """It is not launched yet."""
        folder = self._folder / f"worker-{len(self.workers)}"
        self.workers.append(
            Worker(folder, "--brokers", self.brokers, "--prefix", self.prefix, config=self.load.config() + more_config)
        )
        return self.workers[-1]

    def begin(self, workers: int) -> list[Worker]:
        """Launch workers, and return when they are processing the load."""
        launched = [self.add_worker() for _ in range(workers)]
        for worker in launched:
            worker.launch()
        self.await_sharing()
        self.traffic.flow()
        self.await_progress()
        return launched

    def note(self, evidence: str) -> None:
        self.result.evidence.append(evidence)

    def until(self, check: Callable[[], T | None], what: str, timeout_s: float = _PATIENCE_S) -> T:
        deadline = time.monotonic() + timeout_s
        while not (found := check()):
            self.traffic.check()
            for worker in self.workers:
                if worker.meant_to_run and worker.process.poll() is not None and not check():
                    raise Failed(f"a worker exited with {worker.process.returncode}: {worker.recent_log[-400:]}")
            if time.monotonic() > deadline:
                raise Failed(f"waited {timeout_s:g} s for {what}")
            if INTERRUPTED.wait(0.1):
                raise Failed("interrupted")
        return found

    def linger(self, duration_s: float) -> None:
        end = time.monotonic() + duration_s
        self.until(lambda: time.monotonic() >= end, "time to pass", duration_s + 1)

    def await_sharing(self, *workers: Worker) -> list[list[int]]:
        """Until these workers, or all that run, are ready and have each partition once. Returns their shares."""
        members = workers or [worker for worker in self.workers if worker.meant_to_run]

        def shares() -> list[list[int]] | None:
            latest = [taken[-1] for worker in members if (taken := worker.takeovers)]
            whole = len(latest) == len(members) and sorted(at for share in latest for at in share) == everything
            return (
                latest
                if whole and all(worker.process.poll() is None and worker.ready() for worker in members)
                else None
            )

        everything = list(range(self.partitions))
        return self.until(shares, "the workers to share the partitions")

    def await_progress(self) -> None:
        """Until every task has published an outcome of an event that is yet to be sent."""
        now = time.time()
        self.until(lambda: min(self.traffic.newest_s.values()) > now, "every task to process new events")

    def terminate(self, worker: Worker) -> float:
        """SIGTERM. Returns the seconds that the exit took."""
        worker.meant_to_run, started = False, time.monotonic()
        code = worker.stop(signal.SIGTERM)
        took_s = time.monotonic() - started
        if code or took_s > _STOP_S or "without waiting further" in worker.recent_log:
            raise Failed(f"after SIGTERM a worker exited with {code} in {took_s:.1f} s: {worker.recent_log[-400:]}")
        return took_s

    def read(self, *topics: str, committed: bool = True) -> list[Entry]:
        """Without the rules that have targets, and the tenants that have senders."""
        entries = read(self.brokers, self.prefix, topics, self.partitions, committed=committed)
        left_out = {name.encode() for name in (*self.load.with_targets, *self.load.with_senders)}
        return [entry for entry in entries if entry.key not in left_out]

    def aborted(self, *topics: str) -> int:
        """How many messages lie in aborted transactions that a committed message follows."""
        committed = self.read(*topics)
        kept, last = {entry[:3] for entry in committed}, {entry[:2]: entry.offset for entry in committed}
        return sum(
            entry[:3] not in kept and entry.offset < last.get(entry[:2], 0)
            for entry in self.read(*topics, committed=False)
        )

    def drain(self) -> Checker:
        """Pause the load, and give the workers time to publish every expected outcome."""
        self.until(self.traffic.pause, "the load to be acknowledged")
        checker = Checker(self.read(*INPUTS), self.load.rules)
        with suppress(Failed):  # The verdict will say what is missing.
            self.until(lambda: self.traffic.outcomes >= len(checker.owed), "the last outcomes", _PATIENCE_S / 3)
        return checker

    def conclude(self) -> None:
        self.await_sharing()
        self.await_progress()
        self.until(lambda: self.traffic.kinds >= self.mix, "each kind of outcome")
        checker, result = self.drain(), self.result
        for worker in self.workers:
            if worker.meant_to_run:
                self.terminate(worker)
            if worker.log.count("Traceback") > worker.log.count("trap.Sprung: "):
                result.problems.append(f"{worker.folder / 'log'} has a traceback")
        outputs = self.read(*OUTPUTS)
        verdict = checker.check(outputs)
        result.outcomes, result.counts = result.outcomes + len(outputs), verdict.counts
        result.problems += verdict.examples
        if checker.events != self.traffic.acknowledged:
            result.problems.append(f"{self.traffic.acknowledged} events were acknowledged, and {checker.events} found")

    def _kill_workers(self) -> None:
        for worker in self.workers:
            worker.kill()

    def _delete_topics(self) -> None:
        for deleted in self.cluster.admin.delete_topics(list(self.cluster.contact()[1])).values():
            deleted.exception()


def run_row(row: Row, seed: int, brokers: str, folder: Path) -> Result:
    """The workers' logs and disks are left in `folder`."""
    if INTERRUPTED.is_set():
        return Result(row.name, problems=["interrupted"])
    with ExitStack() as held:
        trial = Trial(row, seed, brokers, folder, held)
        try:
            row.play(trial)
            trial.conclude()
        except Failed as failure:
            trial.result.problems.append(str(failure))
        trial.result.longest_silence_s = trial.traffic.longest_silence_s
        return trial.result
