"""One rule with a target: its events, and what an operator does with it through the API."""

import random
import time
import uuid
from collections import deque
from contextlib import suppress
from itertools import count
from typing import Final

import httpx

from ..checker.records import Json
from ..checker.targets import Promises, posted, restored_withdrawals
from ..load import Script
from ..trial import Failed, Trial
from .database import Database
from .receiver import Receiver

# The busy records alone cannot reach the limit. The quiet ones change only when a hold is wanted.
_BUSY: Final = [f"busy-{n}" for n in range(20)]
_QUIET: Final = [f"quiet-{n}" for n in range(250)]
_SETTINGS = 'min_count = 80\nmax_count = 80\nwindow = "1s"\ndeletion_delay = "700ms"\nwithdraw_rate = 40\n'
_SOME = 10
_BEHIND = len(_BUSY) + _SOME
_TRIES = 4


class TargetRule:
    def __init__(self, trial: Trial, name: str, target: Database | Receiver) -> None:
        self.name, self.target, self.promises = name, target, Promises()
        self._trial, self._versions = trial, count(1)
        self._rounds: deque[list[Json]] = deque()
        self._hold, self._stopped_s, self._restored_s = 0, 0.0, 0.0
        self._http = trial.held.enter_context(httpx.Client(timeout=60, trust_env=False))
        config = f"[rules.{name}]\n{_SETTINGS}[rules.{name}.target]\n{target.add(name)}"
        trial.load.add_with_target(name, config, self._script(random.Random(trial.chance.getrandbits(32))))

    def release_part_way(self) -> None:
        """Returns with some of a release in the target, a request or batch stalled in flight, and more published."""
        for _ in range(_TRIES):
            if self._stall_a_release():
                return
            self.unstall()
            self.finish_release()
        raise Failed(f"{_TRIES} releases of {self.name} were nearly over before its target stalled")

    def _stall_a_release(self) -> bool:
        """False if too little was left to publish by then, as on a busy machine: a release goes by the clock."""
        until = self._trial.until
        self._rounds.extend([self._event(kind, id_) for id_ in _QUIET] for kind in ("change", "deletion"))
        hold = until(self._whole_hold, f"a hold of {self.name}")
        self._await_target()
        self._hold, began_s = hold["stop_id"], time.time()
        self._command("release", stop_id=self._hold, count=hold["finding"]["waiting"])

        def arrived() -> int:
            recent = (each for each in self.target.arrivals(self.name) if each.at_s > began_s)
            return sum(each.withdrawn_at is not None and each.id in _QUIET for each in recent)

        until(lambda: arrived() >= _SOME, f"the release of {self.name} to begin arriving")
        self.target.stall(self.name)
        until(lambda: self.target.is_stalled(self.name), f"the target of {self.name} to stall")
        # The worker's own count, since this process's reader may be behind the batch in flight.
        if (left := self._left_to_release()) < _BEHIND:
            return False
        until(lambda: self._left_to_release() <= left - _BEHIND, f"the target of {self.name} to fall behind")
        return True

    def _left_to_release(self) -> int:
        release = self._state()["release"]
        return int(release["total"] - release["done"]) if release else 0

    def unstall(self) -> None:
        self.target.unstall(self.name)

    def stop(self) -> None:
        self._command("stop")
        self._stopped_s = time.time()

    def resume(self) -> None:
        stop = self._trial.until(lambda: self._open_stop("manual"), f"the stop of {self.name}")
        self.promises.stops.append((self._stopped_s, time.time()))
        self._command("resume", stop_id=stop["stop_id"])

    def restore(self) -> None:
        """Take the last release back. Nothing may be in flight."""
        self._command("restore", stop_id=self._hold)
        self._restored_s = time.time()

    def note_undone(self) -> None:
        """Call while the target is away: it must get no withdrawal that has been restored so far."""
        for seq in restored_withdrawals(self._published()):
            self.promises.undone.setdefault(seq, time.time())

    def finish_release(self) -> None:
        self._trial.until(lambda: self._state()["release"] is None, f"the release of {self.name} to end")
        self._await_target()

    def finish_restore(self) -> None:
        """Nothing of the release may have arrived since the restore, whenever it was published."""
        self.finish_release()
        self.promises.undone |= dict.fromkeys(self._released(), self._restored_s)

    def spared(self) -> int:
        """How many withdrawals of the last release were published, and have not arrived."""
        arrived = {(each.id, each.withdrawn_at) for each in self.target.arrivals(self.name)}
        released = self._released()
        published = (posted("", 0, each) for each in self._published() if each["seq"] in released)
        return sum((each.id, each.withdrawn_at) not in arrived for each in published)

    def settle(self) -> None:
        """With the load paused, until nothing waits and the target has everything."""

        def is_settled() -> bool:
            state = self._state()
            return not (state["counts"]["waiting"] or state["counts"]["deferred"] or state["target"]["behind"])

        # A command takes effect after the events before it, so its answer shows that they have all been processed.
        self._command("retry")
        self._trial.until(is_settled, f"{self.name} to settle")

    def verify(self) -> Json:
        """The comparison that answers a `verify`."""
        before = (self._state()["target"]["comparison"] or {}).get("request", 0)
        self._command("verify")

        def answer() -> Json | None:
            comparison: Json | None = self._state()["target"]["comparison"]
            return comparison if comparison and comparison["finished"] and comparison["request"] > before else None

        return self._trial.until(answer, f"the table of {self.name} to be verified")

    def target_error(self) -> str | None:
        error: str | None = self._state()["target"]["error"]
        return error

    def _await_target(self) -> None:
        """Until it has all that is published now."""
        self._trial.until(lambda: self._state()["target"], f"the target of {self.name} to report")
        seq = len(self._published())

        def has_it() -> bool:
            published, status = len(self._published()), self._state()["target"]
            return bool(published - status["behind"] >= seq and status["error"] is None)

        self._trial.until(has_it, f"the target of {self.name} to catch up")

    def _published(self) -> list[Json]:
        return list(self._trial.traffic.for_targets[self.name])

    def _released(self) -> set[int]:
        """The `seq` of the last release's withdrawals, apart from those of busy records."""
        withdrawals = (each for each in self._published() if each["type"] == "withdrawn")
        return {each["seq"] for each in withdrawals if each["stop_id"] == self._hold and each["id"] in _QUIET}

    def _script(self, chance: random.Random) -> Script:
        yield [self._event("change", id_) for id_ in _BUSY]
        while True:
            kinds = chance.choices(["change", "deletion"], k=3)
            busy = [self._event(kind, chance.choice(_BUSY)) for kind in kinds]
            yield busy + (self._rounds.popleft() if self._rounds else [])

    def _event(self, kind: str, record_id: str) -> Json:
        event = {"type": kind, "rule": self.name, "id": record_id}
        return event | {"data": {"edition": next(self._versions)}} if kind == "change" else event

    def _whole_hold(self) -> Json | None:
        """The breaker can trip in the middle of the deletions. Releasing that hold would only open another."""
        hold = self._open_stop("breaker")
        if hold and hold["finding"]["waiting"] < len(_QUIET):
            self._command("discard", stop_id=hold["stop_id"])
            return None
        return hold

    def _open_stop(self, kind: str) -> Json | None:
        return next((stop for stop in self._state()["stops"] if stop["kind"] == kind), None)

    def _state(self) -> Json:
        return self._ask("GET", "", None)

    def _command(self, kind: str, **fields: int) -> None:
        self._ask("POST", f"/commands/{kind}", {"command_id": uuid.uuid4().hex, **fields})

    def _ask(self, method: str, path: str, body: Json | None) -> Json:
        """Of any worker, until one answers."""

        def attempt() -> Json | None:
            worker = random.choice([worker for worker in self._trial.workers if worker.meant_to_run])
            with suppress(httpx.TransportError):
                headers = {"Authorization": f"Bearer {worker.token}"}
                url = f"{worker.url}/v1/rules/{self.name}{path}"
                response = self._http.request(method, url, json=body, headers=headers)
                if response.status_code == 200:
                    return dict(response.json())
                if response.status_code not in (503, 504):
                    raise Failed(f"{method} {url} gave {response.status_code}: {response.text}")
            return None

        return self._trial.until(attempt, f"an answer to {method} {self.name}{path}")
