"""Reads past exports, or a file of events, as the events to replay."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Raw

from ....client.event_files import read_lines
from ....connectors.sources.listing import Source
from ....schemas.catalog import Tick
from ....schemas.codec import decode, peek
from ....schemas.fast_decoder import fast_decode
from ....schemas.jsontext import as_raw, dumps
from ....schemas.record_events import ListingPage
from ....schemas.rejections import InputError
from ....schemas.times import to_ms
from ....schemas.topics import Topic
from ....streams.driver import START_MS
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
Timed = tuple[Any, bytes, int]
"""An event, its JSON and its time. An export's page has no JSON, since little of it is replayed."""
Entry = tuple[str, int | None, Raw]


class Page(NamedTuple):
    """A `listing.page` without a model for each of its entries, which would take most of the time."""

    rule: str
    listing: str
    entries: list[Entry]
    fields: dict[str, Any] | None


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
) -> Iterator[Timed]:
    """One listing for each export, dated as the export is. Versions are dropped, so each export is believed."""
    for number, (time, path) in enumerate(exports):
        reading, at_ms = source.read_file(path, as_of=time), to_ms(time)
        for event in reading:
            done = number + (reading.summary.fraction or 0)
            show(f"Reading export {number + 1:,} of {len(exports):,}", done / len(exports))
            if event["type"] == "listing.page":
                entries: list[Entry] = [(entry["id"], None, entry["data"]) for entry in event["records"]]
                yield Page(event["rule"], event["listing"], entries, event["fields"]), b"", at_ms
            else:
                yield decode(value := dumps(event | {"fields": None})), value, at_ms
        if reading.summary.problems:
            problems.add(reading.summary.problems[0])


def from_file(file: BufferedIOBase, size_bytes: int, show: Progress) -> Iterator[PastEvent]:
    """`size_bytes` is 0 for a pipe."""
    for lines in read_lines(file):
        show(f"Reading line {lines[0][0]:,}", file.tell() / size_bytes if size_bytes else None)
        yield from ((f"line {number}", line) for number, line in lines)


def timed(history: Iterable[PastEvent], rule: str | None, problems: Problems) -> Iterator[Timed]:
    """The rule's events and commands, each with its time as `holdback run` would set it."""
    clock_ms, started, only = START_MS, False, rule
    for place, value in history:
        try:
            topic, clock_ms = peek(value, clock_ms, started=started)
            event: Any = fast_decode(value) or decode(value)
        except InputError as error:
            problems.add(f"{place}: {error}")
            continue
        started = True
        if topic in (Topic.RECORDS, Topic.COMMANDS) and event.rule == (only := only or event.rule):
            yield _as_page(event) if isinstance(event, ListingPage) else event, value, clock_ms
        elif rule is None and topic in (Topic.RECORDS, Topic.COMMANDS):
            raise SetupError(
                f"{place}: the history has both the rules {only!r} and {event.rule!r}: choose one with --rule"
            )
        else:
            # A line that is skipped still shows how long the history went on.
            yield Tick(), b"", clock_ms


def _as_page(page: ListingPage) -> Page:
    entries = [(entry.id, entry.version, as_raw(entry.data)) for entry in page.records]
    return Page(page.rule, page.listing, entries, dict(page.fields) if page.fields else None)
