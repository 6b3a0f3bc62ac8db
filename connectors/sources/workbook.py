"""Opening a workbook within limits, since a small zip file can unpack to more than any memory."""

import io
import zipfile
from typing import IO, Any, Final

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from .errors import SourceError, quoted

_MB = 1024 * 1024
MAX_PART_BYTES: Final = 4096 * _MB
MAX_STRINGS_BYTES: Final = 512 * _MB
"""The texts that cells share are kept in memory."""
MAX_PIECE_BYTES: Final = 32 * _MB
"""For one row, one shared text, or a part that is parsed whole, such as the styles."""
MAX_RATIO: Final = 200
RATIO_FROM_BYTES: Final = 16 * _MB


def open_workbook(file: IO[bytes]) -> Any:
    reader = _Reader(file, read_only=True, data_only=True, keep_links=False)
    reader.archive = _Archive(file)
    reader.read()
    return reader.wb


class _Reader(ExcelReader):
    def read_strings(self) -> None:
        """openpyxl's own drops every `x005F_`, after which an escape cannot be told from text that looks like one."""
        package: Any = self.package
        if (part := package.find(SHARED_STRINGS)) is None:
            return
        _limit(self.archive.getinfo(part.PartName[1:]), MAX_STRINGS_BYTES)
        with self.archive.open(part.PartName[1:]) as source:
            for _, node in iterparse(source):
                if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                    text: Any = Text.from_tree(node)
                    self.shared_strings.append(text.content)
                    node.clear()


class _Archive(zipfile.ZipFile):
    """`zipfile` gives no more of a part than its stated size, so that size can be trusted."""

    def open(self, name: Any, *args: Any, **options: Any) -> Any:
        part = self.getinfo(name)
        _limit(part, MAX_PART_BYTES)
        if part.file_size > max(RATIO_FROM_BYTES, MAX_RATIO * part.compress_size):
            raise SourceError(
                f"its part {quoted(name)} unpacks to more than {MAX_RATIO} times its size: save it as CSV"
            )
        return _Part(super().open(name, *args, **options), part)


class _Part(io.BufferedIOBase):
    def __init__(self, source: IO[bytes], part: zipfile.ZipInfo) -> None:
        self._source, self._part = source, part
        self._piece_bytes = 0

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:
            _limit(self._part, MAX_PIECE_BYTES)
            size = self._part.file_size + 1
        chunk = self._source.read(size)
        ends_piece = b"row>" in chunk or b"<row " in chunk or b"si>" in chunk
        self._piece_bytes = 0 if ends_piece else self._piece_bytes + len(chunk)
        if self._piece_bytes > MAX_PIECE_BYTES:
            name = quoted(self._part.filename)
            raise SourceError(f"a row or a text in its part {name} is larger than {MAX_PIECE_BYTES:,} bytes")
        return chunk

    def close(self) -> None:
        self._source.close()
        super().close()


def _limit(part: zipfile.ZipInfo, max_bytes: int) -> None:
    if part.file_size > max_bytes:
        raise SourceError(f"its part {quoted(part.filename)} unpacks to more than {max_bytes:,} bytes: save it as CSV")
