"""Ctrl-C, which Python raises as KeyboardInterrupt even at places where that hangs a command or is ignored."""

import signal
import sys
import threading
from types import FrameType

_RETRY_S = 0.001
# An exception in these leaves the lock held, and the threads that the command waits for would never end.
_LOCKING = (threading.Condition.__enter__.__code__, threading.Condition.__exit__.__code__)


class CtrlC:
    """Raises KeyboardInterrupt as Python does, or a moment later if it came at such a place."""

    was_pressed = False

    def install(self) -> None:
        # A shell starts a background job with the signal ignored.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._interrupt)
            sys.unraisablehook = self._on_ignored_error

    def _interrupt(self, _: int, frame: FrameType | None) -> None:
        self.was_pressed = True
        if frame is None or frame.f_code not in _LOCKING:
            raise KeyboardInterrupt
        self._retry()

    def _on_ignored_error(self, ignored: "sys.UnraisableHookArgs") -> None:
        """Python ignores what is raised while it frees an object, such as an unfinished generator."""
        if ignored.exc_type is KeyboardInterrupt:
            self._retry()
        else:
            sys.__unraisablehook__(ignored)

    def _retry(self) -> None:
        signal.signal(signal.SIGALRM, self._interrupt)
        signal.setitimer(signal.ITIMER_REAL, _RETRY_S)
