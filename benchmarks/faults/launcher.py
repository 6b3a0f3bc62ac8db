"""Starts workers by forking a process that has done their imports, which would be most of the suite's work.

That process also kills the workers when its input closes, so that none outlasts a suite that was itself killed.
"""

import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from .trap import Trap, write_whole

_IMPORTS = ("holdback.admin.cli.serve", "holdback.admin.worker.worker", "holdback.streams.kafka.runtime")
_asking = threading.Lock()


class Process:
    """As much of `subprocess.Popen` as a worker needs."""

    def __init__(self, folder: Path, arguments: list[str], environment: dict[str, str]) -> None:
        """The output goes to `folder`/log."""
        self._exit_file = folder / "exit"
        self._exit_file.unlink(missing_ok=True)
        self.returncode: int | None = None
        with _asking:
            launcher = _launcher()
            assert launcher.stdin and launcher.stdout
            print(json.dumps([str(folder), arguments, environment]), file=launcher.stdin, flush=True)
            self.pid = int(launcher.stdout.readline())

    def poll(self) -> int | None:
        with suppress(FileNotFoundError):
            self.returncode = int(self._exit_file.read_text())
        return self.returncode

    def wait(self, timeout_s: float) -> int:
        deadline = time.monotonic() + timeout_s
        while (code := self.poll()) is None:
            if time.monotonic() > deadline:
                raise TimeoutError(f"process {self.pid} still runs after {timeout_s:g} s")
            time.sleep(0.02)
        return code

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


@cache
def _launcher() -> "subprocess.Popen[str]":
    command, root = [sys.executable, "-m", __name__], Path(__file__).parents[2]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=root)


def _fork_on_request() -> tuple[Path, list[str], dict[str, str]]:
    """Returns only in a child."""
    children: dict[int, Path] = {}
    while True:
        if select.select([sys.stdin], [], [], 0.02)[0]:
            if not (request := sys.stdin.readline()):
                for pid in children:
                    os.kill(pid, signal.SIGKILL)
                sys.exit()
            folder, arguments, environment = json.loads(request)
            if not (pid := os.fork()):
                return Path(folder), arguments, environment
            children[pid] = Path(folder)
            print(pid, flush=True)
        while children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with suppress(FileNotFoundError):
                write_whole(children.pop(ended[0]) / "exit", str(os.waitstatus_to_exitcode(ended[1])))


def _main() -> None:
    # Ctrl-C is for the suite, which needs this process in order to clean up.
    os.setpgid(0, 0)
    for name in _IMPORTS:
        import_module(name)
    folder, arguments, environment = _fork_on_request()
    with (folder / "log").open("ab") as log, open(os.devnull) as nothing:
        for descriptor, file in enumerate((nothing, log, log)):
            os.dup2(file.fileno(), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    Trap(folder).install()
    import_module("holdback.admin.cli.main").main(arguments, prog_name="holdback")


if __name__ == "__main__":
    _main()
