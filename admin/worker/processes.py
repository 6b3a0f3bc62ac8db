"""The further workers of `holdback serve --processes`, which the first one starts, signals and outlives."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ...streams.process_urls import process_url
from ..config import Config
from ..errors import ConfigError
from .endpoint_file import worker_url

logger = logging.getLogger(__name__)

_START_S = 30
_RESTART_S = 1
_STOP_S = 8


class ChildProcesses:
    """Each is a `holdback serve` on loopback, numbered from 2."""

    def __init__(self, config: Config, file: Path | None) -> None:
        """`file` is the one that `config` came from. Raises `ConfigError`."""
        self.numbers = range(2, config.server.processes + 1)
        if self.numbers and config.kafka.brokers is None:
            raise ConfigError("--processes needs Kafka, since only one process can have an embedded log: add --brokers")
        if self.numbers and file is not None and not file.is_file():
            raise ConfigError(f"with --processes, each process reads {file} for itself, so it must be a plain file")
        self.exit_code = 0
        """That of the first process to end with an error."""
        self._config, self._file = config, file
        self._lock = threading.Lock()
        self._running: dict[int, subprocess.Popen[bytes]] = {}
        self._stopped_at: float | None = None

    def url_of(self, number: int) -> str | None:
        """Where it listens. None until it has started."""
        return worker_url(self._folder(number)) if number in self.numbers else None

    def start(self, shared_url: str, on_error: Callable[[], None]) -> None:
        for number in self.numbers:
            arguments = number, self._command(number, shared_url), on_error
            threading.Thread(target=self._keep_running, args=arguments, name=f"process-{number}", daemon=True).start()

    def wait_until_listening(self) -> None:
        """A process that joined the group well before the others would begin to restore their partitions."""
        deadline = time.monotonic() + _START_S
        while not all(map(self.url_of, self.numbers)) and self._stopped_at is None and time.monotonic() < deadline:
            time.sleep(0.05)

    def reload(self) -> None:
        self._signal(signal.SIGHUP)

    def stop(self) -> None:
        self._stopped_at = self._stopped_at or time.monotonic()
        self._signal(signal.SIGTERM)

    def close(self) -> None:
        """Returns once they have all ended."""
        if self._stopped_at is None:
            self.stop()
        assert self._stopped_at is not None
        for process in self._running.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, self._stopped_at + _STOP_S - time.monotonic()))
            process.kill()
            process.wait()

    def _signal(self, number: signal.Signals) -> None:
        with self._lock:
            for process in self._running.values():
                process.send_signal(number)

    def _folder(self, number: int) -> Path:
        return self._config.server.data / f"process-{number}"

    def _command(self, number: int, shared_url: str) -> list[str]:
        server, kafka = self._config.server, self._config.kafka
        options = {
            "config": self._file,
            "brokers": kafka.brokers,
            "prefix": kafka.prefix,
            "partitions": server.partitions,
            "log-format": server.log_format,
            "data": self._folder(number),
            "host": "127.0.0.1",
            "port": 0,
            "advertise-url": process_url(shared_url, number),
            "processes": 1,
        }
        flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
        return [sys.executable, "-P", "-m", "holdback", "serve", *flags]

    def _keep_running(self, number: int, command: list[str], on_error: Callable[[], None]) -> None:
        """A process that exits with an error has said what a person must mend, so it is not started again."""
        try:
            while (code := self._run(number, command)) is not None and code <= 0:
                how = f"was ended by signal {-code}" if code else "was stopped"
                logger.warning("Process %d %s, and will be started again.", number, how)
                time.sleep(_RESTART_S)
        except OSError as error:
            logger.error("Process %d cannot be started: %s", number, error)
            code = 2
        if code is not None:
            logger.error("Stopping, since process %d has failed with exit code %d.", number, code)
            self.exit_code = self.exit_code or code
            on_error()

    def _run(self, number: int, command: list[str]) -> int | None:
        """Its exit code, or None if all are stopping."""
        reading, writing = os.pipe()
        with open(reading, "rb"), open(writing, "wb"):
            with self._lock:
                if self._stopped_at is not None:
                    return None
                # In a session of its own, so that a terminal's signals reach it once, through this process.
                process = self._running[number] = subprocess.Popen(
                    [*command, f"--parent-pipe={reading}"], pass_fds=[reading], start_new_session=True
                )
            code = process.wait()
        return code if self._stopped_at is None else None


def exit_with_parent(pipe: int) -> None:
    """The pipe closes if the parent is killed. Exit at once, so that its successor finds the folder free."""

    def watch() -> None:
        os.read(pipe, 1)
        os._exit(1)

    threading.Thread(target=watch, name="parent", daemon=True).start()
