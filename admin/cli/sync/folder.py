"""Taking the data folder for one run, or a copy of it for a dry run."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from ....streams.embedded.runtime import EmbeddedRuntime, running
from ....tables.errors import FolderInUse

T = TypeVar("T")


class Busy(Exception):
    """Another process has the folder, and nothing was done."""


@contextmanager
def open_folder(data: Path, *, dry_run: bool, patience_s: float, **options: Any) -> Iterator[EmbeddedRuntime]:
    """RocksDB's lock is what keeps two writers apart. Only a sync also locks the folder, so `Busy` can say which."""
    deadline = time.monotonic() + patience_s
    worker = (
        f"{data} is in use by `holdback serve` or another command. A worker reads its rules' sources and applies "
        "their targets itself, so either stop it or leave this rule to it"
    )
    with ExitStack() as stack:
        if not dry_run:
            data.mkdir(parents=True, exist_ok=True)
        if data.exists():
            stack.callback(os.close, handle := os.open(data, os.O_RDONLY))
            sync = f"another `holdback sync` is using {data}: try again when it has finished"
            _keep_trying(lambda: fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB), deadline, sync)
        place = data
        if dry_run:
            place = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="holdback-dry-run-")))
            _keep_trying(lambda: _copy_log(data, place), deadline, worker)
        yield _keep_trying(lambda: stack.enter_context(running(place, **options)), deadline, worker)


def _keep_trying(attempt: Callable[[], T], deadline: float, why_not: str) -> T:
    in_use = (BlockingIOError, FolderInUse)
    stop = stop_after_delay(deadline - time.monotonic())
    try:
        return Retrying(retry=retry_if_exception_type(in_use), stop=stop, wait=wait_fixed(0.1), reraise=True)(attempt)
    except in_use:
        raise Busy(why_not) from None


def _copy_log(data: Path, copy: Path) -> None:
    """Opening the log would rewrite its files, so take RocksDB's lock by hand."""
    for lock in data.glob("embedded/LOCK"):
        with lock.open("rb") as file:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            # Closing any handle on that file would release the lock.
            shutil.copytree(lock.parent, copy / lock.parent.name, ignore=shutil.ignore_patterns(lock.name))
