"""Workers that freeze, hang, come and go, and tasks that fail."""

import signal
import time

from confluent_kafka import ConsumerGroupState

from ..trial import Failed, Row, Trial
from ..worker import Worker
from .kills import grow_changelog

_HEARTBEATS_S = 2


def outlast_session(trial: Trial, sleeper: Worker, other: Worker) -> None:
    trial.await_sharing(other)
    trial.await_progress()
    rebalances = len(sleeper.takeovers)
    sleeper.process.send_signal(signal.SIGCONT)
    trial.until(lambda: len(sleeper.takeovers) > rebalances, "the woken worker to rejoin")
    trial.await_sharing()
    trial.await_progress()


def freeze(trial: Trial) -> None:
    sleeper, other = trial.begin(2)
    trial.linger(trial.chance.random())
    sleeper.process.send_signal(signal.SIGSTOP)
    outlast_session(trial, sleeper, other)
    trial.note("replaced while frozen at random")
    # It wakes with a transaction to begin filling, to commit, or to put on its disk.
    for step in ("begin", "send_rows", "end"):
        sleeper.set_trap(step, "SIGSTOP")
        trial.until(lambda: sleeper.sprung, "the trap to spring")
        outlast_session(trial, sleeper, other)
        trial.note(f"after {step}")


def hang(trial: Trial) -> None:
    """One task stops in mid-commit while its worker stays in the group."""
    (worker,) = trial.begin(1)
    if worker.get("/healthz").status_code != 200:
        raise Failed("/healthz failed before the fault")
    worker.set_trap("send_rows", "hang")
    trial.until(lambda: worker.sprung and worker.get("/healthz").status_code == 503, "/healthz to fail")
    worker.reset_trap()
    trial.await_progress()
    trial.until(lambda: worker.get("/healthz").status_code == 200, "/healthz to recover")
    trial.note("/healthz went 200, 503, 200")


def fail_task(trial: Trial) -> None:
    """One task raises three times in a row: with its transaction open, and with it committed but not on disk."""
    worker, other = trial.begin(2)
    rebalances = len(worker.takeovers) + len(other.takeovers)
    for side, step in (("records", "send_rows"), ("notices", "end"), ("records", "end")):
        _fail_thrice(trial, worker, side, step)
    if len(worker.takeovers) + len(other.takeovers) != rebalances:
        raise Failed("a task's failure caused a rebalance")
    trial.note("the others went on, with no rebalance")


def _fail_thrice(trial: Trial, worker: Worker, side: str, step: str) -> None:
    logged = len(worker.log)
    worker.set_trap(step, "raise", side=side)
    task = trial.until(lambda: worker.sprung, "the trap to spring")
    trial.until(lambda: worker.log[logged:].count(f"Task {task} failed") >= 3, "three failures")
    trial.until(lambda: f"{task} (it fails with Sprung)" in worker.get("/readyz").text, "/readyz to name the task")
    now, newest = time.time(), trial.traffic.newest_s
    others = newest.keys() - {(f"{side[:-1]}-outcomes", int(task.rpartition("-")[2]))}
    trial.until(lambda: all(newest[each] > now for each in others), "the other tasks to go on")
    worker.reset_trap()
    trial.await_sharing()
    trial.await_progress()
    trial.note(f"{task} after {step}")


def scale(trial: Trial) -> None:
    trial.begin(1)
    trial.note(str(trial.await_sharing()))
    extra = [trial.add_worker(), trial.add_worker()]
    for worker in extra:
        worker.launch()
    trial.note(str(shares := trial.await_sharing()))
    if not all(shares):
        raise Failed(f"three workers shared the partitions as {shares}")
    trial.await_progress()
    for worker in extra:
        trial.terminate(worker)
    trial.note(str(trial.await_sharing()))


def surplus(trial: Trial) -> None:
    """The owner of the one partition is killed twice, so that a worker which held nothing ends up with it."""
    workers = trial.begin(3)
    while len(workers) > 1:
        trial.note(str(shares := trial.await_sharing()))
        trial.await_progress()
        workers.pop(shares.index([0])).kill()
    trial.note(str(trial.await_sharing()))


def rebalance_in_restore(trial: Trial) -> None:
    (first,) = trial.begin(1)
    grow_changelog(trial)
    trial.terminate(first)
    first.wipe()
    first.set_trap("restore", "hang")
    first.launch()
    where = trial.until(lambda: first.sprung, "a restore")
    trial.add_worker().launch()
    group = f"{trial.prefix}.workers"

    def rebalancing() -> bool:
        found = trial.cluster.admin.describe_consumer_groups([group])[group].result()
        return bool(found.state == ConsumerGroupState.PREPARING_REBALANCING)

    trial.until(rebalancing, "the second worker to join")
    trial.linger(_HEARTBEATS_S)
    first.reset_trap()
    trial.await_sharing()
    if not (first.folder / "interrupted").exists():
        raise Failed("the restore ended before the rebalance reached it")
    trial.note(f"{where}, revoked before its end")


ROWS = (
    Row("freeze", freeze),
    Row("hang", hang),
    Row("failing-task", fail_task),
    Row("scale", scale, partitions=3),
    Row("surplus-workers", surplus, partitions=1),
    Row("rebalance-in-restore", rebalance_in_restore),
)
