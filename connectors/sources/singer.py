"""One stream of a Singer tap as a source.

`ACTIVATE_VERSION` is not read: taps send it before their records as well as after, so only a clean exit ends a listing.
"""

import json
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ...schemas.jsontext import dumps
from .base import Export, Origin, Row, Rows, stamp
from .config import SingerConfig
from .errors import SourceError, quoted
from .jsonrows import as_row, parse_json
from .process import output_of
from .shape import MISSING, Shape, list_names

# These describe the extraction, so passing them on would make every read an update of every record.
_RUN_FIELDS = frozenset(
    f"_sdc_{name}"
    for name in ("extracted_at", "received_at", "batched_at", "sequence", "table_version", "sync_started_at")
)
_MAX_LINES_BEFORE = 1000
# On SIGTERM or SIGINT, Meltano's SDK writes a STATE as at any clean end, and exits with 0. Only its log differs.
_SHUTDOWN = b"Gracefully shutting down"
_FAILED_SYNC = re.compile(rb'"sync_duration"[^\n]{0,2000}?"status": ?"failed"')


class SingerOrigin(Origin):
    def __init__(self, config: SingerConfig) -> None:
        self._config = config
        self._command = [word.get_secret_value() for word in config.command]
        self.name = Path(self._command[0]).name
        self.scope = ("singer", self.name, self._command[1:], config.stream)
        self.shape = Shape(config)

    @contextmanager
    def open(self, stopping: threading.Event) -> Iterator[Export]:
        config, command, made = self._config, self._command, stamp()
        if config.state and config.state.exists():
            command = [*command, "--state", str(config.state.absolute())]
        stream = _Stream(config.stream)
        with output_of(command, config.folder, config.timeout.total_seconds(), stopping, stream.read_log) as lines:
            messages = stream.messages(lines)
            head, first = _until_first_message(messages)
            incremental = config.incremental
            if incremental is None:
                incremental = config.resumes or bool(first.get("bookmark_properties"))
            yield Export(
                _records(chain(head, messages)),
                *made,
                Shape(config, None if "id" in config.model_fields_set else _keys(first)),
                "line",
                is_listing=not incremental,
                is_deletion=lambda row: bool(row.get("_sdc_deleted_at")),
                acknowledge=lambda: self._save(stream.state),
            )

    def _save(self, state: object) -> None:
        if (path := self._config.state) is None or state is MISSING:
            return
        draft = path.with_name(f"{path.name}.new")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(dumps(state))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except OSError as error:
            raise SourceError(f"{path}: the tap's state cannot be saved: {error.strerror}") from None


class _Stream:
    def __init__(self, name: str) -> None:
        self._name = name
        self.state: object = MISSING
        self._cut_short: str | None = None

    def read_log(self, text: bytes) -> None:
        if _SHUTDOWN in text:
            self._cut_short = "it was told to shut down, as by SIGTERM"
        for metric in _FAILED_SYNC.findall(text) if not self._cut_short else ():
            if re.search(rb'"stream": ?' + re.escape(json.dumps(self._name).encode()), metric):
                self._cut_short = "the stream's sync failed"

    def messages(self, lines: Iterable[bytes]) -> Rows:
        """The stream's schemas and records. There is at least one, or else an error."""
        streams: set[str] = set()
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                message = parse_json(line)
                if not isinstance(message, dict):
                    raise SourceError("it is not a Singer message")
            except SourceError as error:
                yield number, error
                continue
            kind, stream = str(message.get("type")).upper(), str(message.get("stream"))
            if kind == "STATE":
                self.state = message.get("value", self.state)
            elif kind == "BATCH" and stream == self._name:
                raise SourceError(f"line {number}: BATCH messages are not read: turn off the tap's batch_config")
            elif kind in ("SCHEMA", "RECORD"):
                streams.add(stream)
                if stream == self._name:
                    yield number, message | {"type": kind}
        if self._cut_short:
            raise SourceError(f"it exited with status 0, but its log says that {self._cut_short}")
        if self._name not in streams:
            raise SourceError(f"it gave no stream {quoted(self._name)}; its streams are {list_names(sorted(streams))}")


def _until_first_message(messages: Rows) -> tuple[list[tuple[int, Row | SourceError]], Row]:
    """The lines up to the stream's first message, and that message. A banner before it costs no record."""
    head = []
    try:
        for number, message in islice(messages, _MAX_LINES_BEFORE):
            head.append((number, message))
            if isinstance(message, dict):
                return head, message
    except SourceError as error:
        raise SourceError(f"line {head[0][0]}: {head[0][1]}; then {error}" if head else str(error)) from None
    raise SourceError(f"line {head[0][0]}: {head[0][1]}")


def _keys(schema: Row) -> list[str] | None:
    keys: Any = schema.get("key_properties")
    return [str(key) for key in keys] if isinstance(keys, list) and keys else None


def _records(messages: Iterable[tuple[int, Row | SourceError]]) -> Rows:
    for number, message in messages:
        if isinstance(message, SourceError):
            yield number, message
        elif message["type"] == "RECORD":
            row = as_row(message.get("record"))
            if isinstance(row, dict):
                row = {name: value for name, value in row.items() if name not in _RUN_FIELDS}
            yield number, row
