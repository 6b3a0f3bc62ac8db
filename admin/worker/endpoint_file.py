"""A file in the data folder, by which a command given `--data` finds the worker that has the folder open."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FILE = "url"


@contextmanager
def endpoint_file(data: Path, url: str) -> Iterator[None]:
    """The file counts only while it is locked, so a worker that crashed is not taken for a running one."""
    with (data / _FILE).open("w") as file:
        file.write(url + "\n")
        file.flush()
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def worker_url(data: Path) -> str | None:
    with suppress(OSError), (data / _FILE).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read().strip()
    return None
