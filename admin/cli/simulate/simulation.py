"""A history replayed twice: under the given settings beside the guards, then under the limit that it suggests."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from ....schemas.catalog import Tick
from ....schemas.codec import decode, peek
from ....schemas.rejections import InputError
from ....schemas.settings import Settings
from ....schemas.times import format_time
from ....schemas.topics import Topic
from ....streams.driver import START_MS
from ...errors import SetupError
from ..progress import Progress
from .baselines import Guard, SourceState
from .history import PastEvent, Problems
from .limit import Suggestion, suggest
from .replay import Replay, tick
from .score import WEEK_MS, Result

_SHOW_EVERY_EVENTS = 2000


@dataclass(frozen=True)
class Simulation:
    first_at: str
    last_at: str
    events: int
    listings: int
    """Only complete listings count."""
    records: int
    """In the source at the end."""
    strangers: int
    settings: Settings
    results: list[Result]
    alerts: dict[str, int]
    suggestion: Suggestion


def run_simulation(
    history: Iterable[PastEvent],
    rule: str | None,
    settings: dict[str, Any],
    guards: list[Guard],
    problems: Problems,
    show: Progress,
    *,
    exports: bool,
) -> Simulation:
    """With no `rule`, the history must hold only one. `exports` is whether it was read from a folder of exports."""
    source, replay = SourceState(guards), None
    first_ms = at_ms = events = 0
    # The events are spooled for the second replay, since a topic or a pipe cannot be read twice.
    with tempfile.TemporaryFile() as spool:
        for event, value, at_ms in _usable(history, rule, problems):
            if replay is None:
                if isinstance(event, Tick):
                    continue
                rule, first_ms = str(event.rule), at_ms
                replay = Replay("Holdback", rule, settings, source, exports)
            replay.feed(event, value, at_ms)
            spool.write(b"%d %b\n" % (at_ms, value))
            if (events := events + 1) % _SHOW_EVERY_EVENTS == 0 and not exports:
                show(f"Replaying: {events:,} events, up to {format_time(at_ms)}")
        if replay is None or rule is None or not (source.live or source.gone):
            causes = "".join(f"\n  {problem}" for problem in problems.first)
            raise SetupError(
                f"the history holds no record{f' of rule {rule!r}' if rule and not causes else ''}{causes}"
            )
        source.advance(at_ms + WEEK_MS)
        results = [*(guard.result() for guard in guards), replay.finish()]
        suggestion = suggest(source.lasting_losses(), replay.settings)
        second = Replay("Holdback, suggested limit", rule, settings | suggestion.settings, SourceState(), exports)
        results.append(_replay_spool(spool, second, show))
    return Simulation(
        first_at=format_time(first_ms),
        last_at=format_time(at_ms),
        events=events,
        listings=source.listings,
        records=len(source.live),
        strangers=source.strangers,
        settings=replay.settings,
        results=results,
        alerts=dict(replay.alerts),
        suggestion=suggestion,
    )


def _replay_spool(spool: IO[bytes], replay: Replay, show: Progress) -> Result:
    size = spool.tell()
    spool.seek(0)
    for line in spool:
        show("Trying the suggested limit", spool.tell() / size)
        at_ms, _, value = line.rstrip(b"\n").partition(b" ")
        replay.feed(decode(value), value, int(at_ms))
    return replay.finish()


def _usable(history: Iterable[PastEvent], rule: str | None, problems: Problems) -> Iterator[tuple[Any, bytes, int]]:
    """The rule's events and commands, each with its time as `holdback run` would set it."""
    clock_ms, started, only = START_MS, False, rule
    for place, value in history:
        try:
            topic, at_ms = peek(value, clock_ms, started=started)
            event: Any = decode(value)
        except InputError as error:
            problems.add(f"{place}: {error}")
            continue
        moved, clock_ms, started = at_ms > clock_ms, at_ms, True
        if topic in (Topic.RECORDS, Topic.COMMANDS) and event.rule == (only := only or event.rule):
            yield event, value, at_ms
        elif rule is None and topic in (Topic.RECORDS, Topic.COMMANDS):
            raise SetupError(
                f"{place}: the history has both the rules {only!r} and {event.rule!r}: choose one with --rule"
            )
        elif moved:
            # A skipped line still moves the clock, because a later line with no `at` takes its time.
            yield Tick(), tick(at_ms), at_ms
