"""Reads past exports, or a file of events, as the events to replay."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from io import BufferedIOBase
from pathlib import Path

from ....client.event_files import read_lines
from ....connectors.sources.listing import Source
from ....schemas.jsontext import dumps
from ....schemas.times import format_time, to_ms
from ...errors import SetupError
from ..progress import Progress

_EXPORTS = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".xlsx", ".xlsm")
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)"
    r"(?:[Tt_ -]?([01]\d|2[0-3])[-_.:]?([0-5]\d)(?:[-_.:]?([0-5]\d)(?:\.\d+)?(?:([+-]\d\d):?(00|30|45))?)?)?(?!\d)"
)
_EPOCH_SECONDS = re.compile(r"(?<!\d)(1\d{9})(?:\d{3})?(?!\d)")
_PROBLEMS_SHOWN = 5


@dataclass
class Problems:
    """Input that could not be used, and `warnings` about input that was used anyway."""

    count: int = 0
    first: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, message: str) -> None:
        self.count += 1
        if len(self.first) < _PROBLEMS_SHOWN:
            self.first.append(message)


PastEvent = tuple[str, bytes]
"""Where an event came from, for error messages, and its JSON."""


def time_in_name(name: str) -> datetime | None:
    """In UTC, unless the name has an offset."""
    for found in _DATE.finditer(name):
        year, _, month, day, hour, minute, second, zone_hours, zone_minutes = found.groups("0")
        sign = -1 if zone_hours.startswith("-") else 1
        with suppress(ValueError):
            zone = timezone(timedelta(hours=int(zone_hours), minutes=sign * int(zone_minutes)))
            time = datetime(int(year), int(month), int(day), int(hour), int(minute), int(second), tzinfo=zone)
            if time.year > 1970:
                return time.astimezone(UTC)
    seconds = _EPOCH_SECONDS.search(name)
    return datetime.fromtimestamp(int(seconds[1]), UTC) if seconds else None


def find_exports(folder: Path, problems: Problems) -> list[tuple[datetime, Path]]:
    """Oldest first."""
    paths = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in _EXPORTS and not path.name.startswith((".", "~$")) and path.is_file()
    ]
    if not paths:
        raise SetupError(f"{folder} holds no export: no name in it ends in {', '.join(_EXPORTS)}")
    exports = sorted(
        (time_in_name(path.stem) or datetime.fromtimestamp(max(1, path.stat().st_mtime), UTC), path) for path in paths
    )
    if len(exports) > 1 and exports[-1][0] - exports[0][0] < timedelta(minutes=1):
        problems.warnings.append(
            "all the exports date from one minute. If they were copied, put each one's date in its name"
        )
    return exports


def from_exports(
    exports: list[tuple[datetime, Path]], source: Source, problems: Problems, show: Progress
) -> Iterator[PastEvent]:
    """One listing for each export, dated as the export is. Records' data is dropped, as no deletion depends on it."""
    for number, (time, path) in enumerate(exports):
        show(f"Replaying export {number + 1:,} of {len(exports):,}", number / len(exports))
        reading = source.read_file(path, as_of=time)
        for event in reading:
            for entry in event.get("records", ()):
                entry.pop("data", None)
            yield path.name, dumps(event | {"at": format_time(to_ms(time))})
        if reading.summary.problems:
            problems.add(reading.summary.problems[0])


def from_file(file: BufferedIOBase) -> Iterator[PastEvent]:
    for lines in read_lines(file):
        yield from ((f"line {number}", line) for number, line in lines)
