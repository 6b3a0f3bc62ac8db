"""A worker's data folder, locked by one process and bound to one cluster and prefix."""

import errno
import fcntl
import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ...schemas.topics import Side
from ...tables.errors import DiskFull, FolderInUse, StateError
from ..embedded.log import holds_log


class _Origin(msgspec.Struct):
    prefix: str
    cluster_id: str


@contextmanager
def _using(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(f"the disk under {path} is full: free some space, then start again") from error
        raise StateError(f"cannot use {path} ({error.strerror}): check the folder and its permissions") from error


def erase(store: Path) -> None:
    """Renamed first, so that a crash cannot leave half a store that still opens."""
    renamed = store.with_suffix(".erased")
    with _using(store):
        shutil.rmtree(renamed, ignore_errors=True)
        if store.exists():
            shutil.rmtree(store.rename(renamed))


class StateDirectory:
    def __init__(self, data: Path, prefix: str) -> None:
        """Locks the folder until `close`."""
        if holds_log(data):
            raise StateError(
                f"{data} holds an embedded log, whose events are not on Kafka: "
                "give this worker another folder with --data, or leave out --brokers"
            )
        self._data, self._path, self._prefix = data, data / "kafka", prefix
        self.scratch = self._path / "faust"
        """For the empty folders that Faust insists on making."""
        with _using(data):
            self._path.mkdir(parents=True, exist_ok=True)
            self._lock = (self._path / "lock").open("a")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise FolderInUse(
                f"{data} is in use by another worker: stop that one, or give this one a folder of its own with --data"
            ) from None

    def bind(self, cluster_id: str) -> None:
        """Refuse a folder that was filled from other topics, and mark a new one."""
        ours, file = _Origin(self._prefix, cluster_id), self._path / "origin.json"
        with _using(self._data):
            try:
                found = msgspec.json.decode(file.read_bytes(), type=_Origin)
            except (FileNotFoundError, msgspec.DecodeError):
                # Each store also knows its changelog's id, so losing this file loses only the better message.
                file.write_bytes(msgspec.json.encode(found := ours))
        if found != ours:
            raise StateError(
                f"{self._data} holds the state of prefix {found.prefix} on the Kafka cluster {found.cluster_id}, not "
                f"of {ours.prefix} on {ours.cluster_id}: check --prefix and --brokers, or name another --data folder"
            )

    def store(self, side: Side, partition: int) -> Path:
        return self._path / f"{side}-{partition}"

    def sweep(self, keep: Collection[Path], idle_s: float) -> None:
        """Erase the stores of partitions that left this worker long ago."""
        for store in self._path.glob("*-*"):
            with _using(store):
                touched = max((entry.stat().st_mtime for entry in os.scandir(store)), default=0)
            if store not in keep and time.time() - touched > idle_s:
                erase(store)

    def close(self) -> None:
        self._lock.close()
