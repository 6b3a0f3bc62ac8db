"""A worker's log: one line for each entry, on standard error, as text or JSON."""

import json
import logging
from typing import Literal

from ...connectors.text import printable
from ...schemas.times import format_time


class _Formatter(logging.Formatter):
    def __init__(self, process: int | None) -> None:
        super().__init__()
        self._process = process


class _Text(_Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        process = f"[{self._process}] " if self._process else ""
        return f"{_time(record)} {record.levelname:<7} {process}{printable(record.message)}"


class _Json(_Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "thread": record.threadName,
            "message": record.getMessage(),
        }
        if self._process:
            entry["process"] = self._process
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def _time(record: logging.LogRecord) -> str:
    return format_time(int(record.created * 1000))


def start_logging(log_format: Literal["text", "json"], process: int | None = None) -> None:
    """`process` is its number, if it is one of several."""
    handler = logging.StreamHandler()
    handler.setFormatter((_Json if log_format == "json" else _Text)(process))
    # Libraries are held to warnings. Below that httpx logs each URL, and a webhook's URL can be its secret.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("holdback").setLevel(logging.INFO)
    logging.captureWarnings(True)
