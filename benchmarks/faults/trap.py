"""Injects a fault at a chosen point inside a worker. It does nothing until the file `trap` appears."""

import json
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

from holdback.streams.kafka.assigned_task import AssignedTask
from holdback.streams.kafka.changelog_store import ChangelogFetch
from holdback.streams.kafka.commit import Committer
from holdback.streams.kafka.task_manager import TaskManager
from holdback.streams.messages import Batch
from holdback.tables.rocks import block_cache

STEPS: Final = ("begin", "send_outputs", "send_rows", "end", "store")

_LONGEST_HANG_S = 300


class Sprung(Exception):
    pass


class Trap:
    """The file names a `point`, an `action` (a signal, `hang` or `raise`), and for a commit a `side` and maybe a `job`.

    After `raise`, that task goes on failing at that point until the trap is reset.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._commit = threading.local()
        self._failing: tuple[str, str] | None = None

    def install(self) -> None:
        _wrap(Committer, "commit", before=self._remember)
        for step in STEPS:
            _wrap(Committer, step, after=lambda committer, *_, step=step: self._after_step(step, committer))
        _wrap(AssignedTask, "restore", after=self._after_fetch)
        _wrap(TaskManager, "on_revoked", before=self._before_rebalance)

    def _remember(self, _: Committer, batch: Batch) -> None:
        self._commit.batch = batch

    def _after_step(self, step: str, committer: Committer) -> None:
        batch = self._commit.batch
        if self._failing == (step, committer._id) and (self._folder / "sprung").exists():
            raise Sprung(step)
        if not (trap := self._read_trap(step)) or not batch.outputs or trap["side"] not in batch.positions:
            return
        lanes = [json.loads(value)[0] for key, value in batch.writes if key.startswith(b"%") and value]
        headers = [json.loads(batch.writes[-1][1]), *lanes]
        if trap["job"] is None or trap["job"] in [job["job"] for each in headers for job in each.get("jobs", [])[:1]]:
            if step.startswith("send"):
                # Otherwise the messages would die in the client's buffer, and the brokers would have nothing to undo.
                committer._producer.flush(10)
            self._trigger(trap, f"{trap['side']} {step}" + (f" in {trap['job']}" if trap["job"] else ""), committer)

    def _after_fetch(self, task: AssignedTask, _: ChangelogFetch) -> None:
        if task.restoring and task.state.next_offset and (trap := self._read_trap("restore")):
            done = task.state.next_offset / (task.owner_offset or 1)
            if done < 0.5:
                self._trigger(trap, f"{task.side} restore at {done:.0%}")

    def _before_rebalance(self, manager: TaskManager) -> None:
        write_whole(self._folder / "cached-bytes", str(block_cache().get_usage()))
        if manager.stable and any(task.restoring for task in manager.assigned.values()):
            (self._folder / "interrupted").touch()

    def _read_trap(self, point: str) -> dict[str, Any] | None:
        with suppress(FileNotFoundError):
            trap: dict[str, Any] = json.loads((self._folder / "trap").read_text())
            return trap if trap["point"] == point else None
        return None

    def _trigger(self, trap: dict[str, Any], where: str, committer: Committer | None = None) -> None:
        sprung = self._folder / "sprung"
        try:
            (self._folder / "trap").unlink()
        except FileNotFoundError:
            return  # Another task got there first.
        if trap["action"] == "raise" and committer is not None:
            self._failing = trap["point"], committer._id
            write_whole(sprung, f"{trap['side']}-{committer._partition}")
            raise Sprung(trap["point"])
        write_whole(sprung, where)
        if trap["action"] != "hang":
            os.kill(os.getpid(), signal.Signals[trap["action"]])
            return
        deadline = time.monotonic() + _LONGEST_HANG_S
        while sprung.exists() and time.monotonic() < deadline:
            time.sleep(0.05)


def write_whole(path: Path, text: str) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(text)
    draft.rename(path)


def _wrap(
    owner: type, name: str, *, before: Callable[..., None] | None = None, after: Callable[..., None] | None = None
) -> None:
    method = getattr(owner, name)

    def wrapped(*arguments: Any) -> Any:
        if before:
            before(*arguments)
        result = method(*arguments)
        if after:
            after(*arguments)
        return result

    setattr(owner, name, wrapped)
