"""An outbox in PostgreSQL and a webhook sender on two workers, judged by what the receiver got."""

import signal
import time
from contextlib import suppress

import psycopg

from holdback.client.outbox import DEFAULT_TABLE
from holdback.client.outbox.table import table_sql

from ..checker.senders import Findings, Request, Tally, check
from ..checker.topics import read
from ..senders.application import CHANNEL, Application
from ..senders.receiver import Receiver
from ..targets.database import Database
from ..trial import Failed, Row, Trial

_DELAY_S = 5
_BACKLOG_ROWS = 3000
_SETTLE_S = 130
"""After a kill, a grant takes 60 s to expire, and its retry comes 30 s later."""


class Scene:
    """With `apart`, the first worker has the only relay and the second the only sender. Otherwise each has both."""

    def __init__(self, trial: Trial, *, apart: bool) -> None:
        self.trial, self.database, self.receiver = trial, Database(trial.held), Receiver(trial.held)
        with psycopg.connect(self.database.url) as connection:
            connection.execute(table_sql("postgresql", DEFAULT_TABLE))
        self.application = Application(self.database.url, trial.load.take_tenants(), trial.chance, trial.held)
        self._sent: list[Request] = []
        trial.mix.remove("delivery.refused")
        outbox, sender = f'[outbox]\nurl = "{self.database.url}"\n', f"[senders.{CHANNEL}]\n{self.receiver.keys()}"
        self.workers = [trial.add_worker(more) for more in ((outbox, sender) if apart else [outbox + sender] * 2)]
        for worker in self.workers:
            worker.launch()
        trial.await_sharing()
        trial.traffic.flow()

    def run_for(self, duration_s: float) -> None:
        self.application.flow()
        self.trial.linger(duration_s)
        self.application.pause()

    def prepare(self) -> tuple[list[Request], float]:
        """With nothing in flight, have requests accepted that will soon be due. Returns them, and when that is."""
        self._sent = self.application.notify(5, 0)
        self.settle()
        requests = self.application.notify(20, _DELAY_S)
        self.trial.until(self._outbox_is_empty, "the requests to be relayed")
        return requests, time.monotonic() + _DELAY_S

    def cancel_behind_a_backlog(self, requests: list[Request]) -> None:
        """Half of those, and of some that are due at once; and some that were sent."""
        requests = requests + self.application.notify(10, 0)
        self.application.add_backlog(_BACKLOG_ROWS)
        self.application.cancel(self.trial.chance.sample(requests, len(requests) // 2) + self._sent)

    def linger_past(self, due_s: float) -> None:
        self.trial.linger(due_s + 1 - time.monotonic())

    def settle(self) -> tuple[Findings, Tally]:
        """Wait until nothing is owed to the receiver."""

        def is_settled() -> bool:
            findings, _ = self._check()
            return not (findings.never_sent or findings.not_recalled or findings.recall_not_reported)

        self.trial.until(self._outbox_is_empty, "the outbox to be empty")
        with suppress(Failed):  # The findings will say what is missing.
            self.trial.until(is_settled, "the last messages and recalls", _SETTLE_S)
        return self._check()

    def judge(self) -> Tally:
        findings, tally = self.settle()
        self.trial.result.problems += findings.problems()
        if not (tally.in_time and tally.recalled and tally.standing):
            self.trial.result.problems.append(f"a promise was never put to the test: {tally}")
        self.trial.note(f"{tally.in_time} cancelled in time, {tally.recalled} recalled, {tally.standing} standing")
        self.application.flow()
        return tally

    def _check(self) -> tuple[Findings, Tally]:
        trial, posts = self.trial, list(self.receiver.posts)
        entries = read(trial.brokers, trial.prefix, ("notices", "notice-outcomes"), trial.partitions)
        return check(self.application.requests, entries, posts)

    def _outbox_is_empty(self) -> bool:
        with psycopg.connect(self.database.url) as connection:
            return connection.execute(f"SELECT FROM {DEFAULT_TABLE} LIMIT 1").fetchone() is None


def restart(trial: Trial) -> None:
    """Cancellations commit while both workers are dead. The sender's comes back first, and runs with no relay."""
    scene = Scene(trial, apart=True)
    relay, sender = scene.workers
    scene.run_for(3)
    requests, due_s = scene.prepare()
    relay.kill()
    sender.wipe()
    scene.cancel_behind_a_backlog(requests)
    scene.linger_past(due_s)
    sender.launch()
    trial.await_sharing()
    trial.linger(2)
    relay.launch()
    trial.note("both killed, the sender back first")
    scene.judge()


def outage(trial: Trial) -> None:
    """The relay's worker is frozen until it has lost its partition. Later the database crashes and comes back."""
    scene = Scene(trial, apart=True)
    relay, sender = scene.workers
    scene.run_for(3)
    requests, due_s = scene.prepare()
    relay.process.send_signal(signal.SIGSTOP)
    scene.cancel_behind_a_backlog(requests)
    scene.linger_past(due_s)
    trial.await_sharing(sender)
    scene.run_for(3)
    relay.process.send_signal(signal.SIGCONT)
    trial.note("relay frozen")
    trial.await_sharing()

    requests, due_s = scene.prepare()
    relay.process.send_signal(signal.SIGSTOP)
    scene.cancel_behind_a_backlog(requests)
    scene.database.go_away()
    relay.process.send_signal(signal.SIGCONT)
    scene.linger_past(due_s + 2)
    scene.database.come_back()
    trial.note("database away and back")
    scene.judge()


def kills(trial: Trial) -> None:
    """Senders die with messages taken and unanswered, and deliveries queued behind those. Recalls fail for a time."""
    scene = Scene(trial, apart=False)
    application, receiver = scene.application, scene.receiver
    scene.run_for(3)
    scene.settle()
    receiver.answering.clear()
    requests = application.notify(20, 0)
    trial.until(lambda: len(receiver.unanswered) >= 4, "messages to be in flight")
    for worker in scene.workers:
        worker.kill()
    receiver.answering.set()
    application.add_backlog(_BACKLOG_ROWS)
    application.cancel(requests)
    trial.linger(2)
    receiver.refuses_recalls = True
    for worker in scene.workers:
        worker.launch()
    application.flow()
    for victim in scene.workers:
        trial.await_sharing()
        trial.linger(trial.chance.uniform(2, 4))
        victim.kill()
        victim.launch()
    trial.until(lambda: receiver.refused, "a recall to be refused")
    receiver.refuses_recalls = False
    application.pause()
    trial.note(f"4 kills; recalls refused: {receiver.refused}")
    if not (unreported := scene.judge().recalled_unreported):
        trial.result.problems.append("no message was recalled that had arrived with no report")
    trial.note(f"{unreported} recalled with no report")


ROWS = (Row("senders-kill", kills), Row("outbox-outage", outage), Row("outbox-restart", restart))
