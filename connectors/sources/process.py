"""A program's output, line by line, which ends in a `SourceError` unless the program exits with 0."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

from .errors import SourceError, check_running, quoted

MAX_LINE_BYTES: Final = 16 * 1024 * 1024

_POLL_S = 0.1
_TAIL_BYTES = 4096
_QUIET = ("WARN", "WARNING", "ERROR", "CRITICAL", "FATAL")


@contextmanager
def output_of(
    command: Sequence[str], folder: Path, silence_s: float, stopping: threading.Event, on_log: Callable[[bytes], None]
) -> Iterator[Iterator[bytes]]:
    """`on_log` gets standard error in overlapping pieces, so that any line of up to 4 KB is whole in one of them."""
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | _log_levels(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise SourceError(f"it cannot be started: {getattr(error, 'strerror', error)}") from None
    with process:
        try:
            yield _lines(process, command, silence_s, stopping, on_log)
        finally:
            # Kill the process group, since a tap is often a wrapper around another program.
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def _log_levels() -> dict[str, str]:
    """Meltano's SDK reads these variables. Above INFO, it would not log that it was told to shut down."""
    return {name: "INFO" for name, level in os.environ.items() if name.endswith("LOGLEVEL") and level.upper() in _QUIET}


def _lines(
    process: "subprocess.Popen[bytes]",
    command: Sequence[str],
    silence_s: float,
    stopping: threading.Event,
    on_log: Callable[[bytes], None],
) -> Iterator[bytes]:
    assert process.stdout is not None and process.stderr is not None
    rest = tail = b""
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ)
        pipes.register(process.stderr, selectors.EVENT_READ)
        last_output_s = time.monotonic()
        while pipes.get_map() or process.poll() is None:
            check_running(stopping)
            if time.monotonic() - last_output_s > silence_s:
                raise SourceError(f"it gave no output for {silence_s:g} s")
            for pipe, _ in pipes.select(_POLL_S if pipes.get_map() else _POLL_S / 20):
                if not (chunk := os.read(pipe.fd, 256 * 1024)):
                    pipes.unregister(pipe.fileobj)
                elif pipe.fileobj is process.stderr:
                    on_log(tail + chunk)
                    tail = (tail + chunk)[-_TAIL_BYTES:]
                else:
                    *lines, rest = (rest + chunk).split(b"\n")
                    if len(rest) > MAX_LINE_BYTES:
                        raise SourceError(f"a line of its output is longer than {MAX_LINE_BYTES} bytes")
                    yield from lines
                    last_output_s = time.monotonic()
    # The signal that stops this process may have reached the program too, which may then exit with 0.
    check_running(stopping)
    if code := process.returncode:
        ending = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
        raise SourceError(f"it {ending}{_last_error_line(tail, command)}")
    if rest:
        yield rest


def _last_error_line(stderr: bytes, command: Sequence[str]) -> str:
    """With any environment value in the arguments masked, since `${NAME}` may have put a secret there."""
    text = stderr.decode(errors="replace").strip().rpartition("\n")[2]
    for value in sorted(os.environ.values(), key=len, reverse=True):
        if len(value) >= 4 and any(value in word for word in command[1:]):
            text = text.replace(value, "***")
    return f": {quoted(text, 300)}" if text else ""
