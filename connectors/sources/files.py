"""A file as a source."""

import hashlib
import io
import os
import re
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from ...schemas.times import from_ms
from .base import Export, Origin, Rows, stamp
from .config import FileConfig
from .delimited import delimited_rows
from .errors import SourceError
from .grid import without_total
from .jsonrows import json_rows
from .shape import Shape
from .text import lines_of, pieces_of

_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\{"|\[\s*\{\s*")')
_REFUSED = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password: save it as .xlsx or CSV",
    b"\x1f\x8b": "compressed with gzip: unpack it first",
    b"%PDF-": "a PDF, not a table",
}


class _UnchangedFile(io.FileIO):
    """Raises `SourceError` once the file changes, so that no row mixes the bytes of two exports."""

    def __init__(self, path: Path) -> None:
        # Opening a named pipe would wait for its writer.
        if not stat.S_ISREG(path.stat().st_mode):
            raise SourceError("it is not a regular file")
        super().__init__(path)
        self.opened = os.fstat(self.fileno())

    def readinto(self, buffer: Any, /) -> int | None:
        count = super().readinto(buffer)
        now = os.fstat(self.fileno())
        if (now.st_size, now.st_mtime_ns) != (self.opened.st_size, self.opened.st_mtime_ns):
            raise SourceError("the file changed while it was read: write exports under another name, then rename them")
        return count


class FileOrigin(Origin):
    def __init__(self, config: FileConfig, as_of: datetime | None = None) -> None:
        self._config, self._as_of = config, as_of
        self.name = str(config.path)
        self.scope = ("file", config.path.name, config.sheet)
        self.shape = Shape(config)

    @contextmanager
    def open(self, stopping: threading.Event) -> Iterator[Export]:
        try:
            with _UnchangedFile(self._config.path) as raw, io.BufferedReader(raw, 256 * 1024) as file:
                size = raw.opened.st_size
                watermark, as_of = self._identify(file, raw.opened)
                unit, rows = self._rows(file)
                yield Export(
                    rows,
                    watermark,
                    as_of,
                    self.shape,
                    unit,
                    fraction=lambda: raw.tell() / max(size, 1),
                    is_grid=unit == "row",
                )
        except OSError as error:
            raise SourceError(f"it cannot be read: {error.strerror or error}") from None

    def _identify(self, file: "io.BufferedReader[Any]", opened: os.stat_result) -> tuple[str, datetime | None]:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        file.seek(0)
        if self._config.new_export == "changed":
            return digest, self._as_of
        written, as_of = stamp(self._as_of or from_ms(max(0, opened.st_mtime_ns // 1_000_000)))
        return f"{written} {digest}", self._as_of or as_of

    def _rows(self, file: "io.BufferedReader[Any]") -> tuple[str, Rows]:
        config, head = self._config, file.peek(64)[:64]
        for magic, what in _REFUSED.items():
            if head.startswith(magic):
                raise SourceError(f"it is {what}")
        kind = config.format or _format(config.path, head)
        if kind == "excel":
            from .excel import excel_rows

            return "row", without_total(excel_rows(file, config, self.shape))
        pieces = pieces_of(file, config.encoding)
        if kind == "jsonl":
            return json_rows(pieces)
        return "row", without_total(delimited_rows(lines_of(pieces), config, self.shape))


def _format(path: Path, head: bytes) -> str:
    if head.startswith(b"PK\x03\x04"):
        return "excel"
    named_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    return "jsonl" if named_json or _JSON_START.match(head) else "csv"
