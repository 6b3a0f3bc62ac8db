"""A history scored under the given settings, beside simpler guards, and then under those that might do better."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ....schemas.settings import Settings
from ....schemas.times import format_time, to_ms
from ...errors import SetupError
from ..progress import Progress
from .baselines import Guard
from .history import Problems, Timed
from .limit import Suggestion, suggest
from .replay import Replay
from .score import Result
from .script import Script
from .search import Search, Trial


@dataclass(frozen=True)
class Simulation:
    rule: str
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
    trials: list[Trial]
    suggestion: Suggestion
    """Its `settings` are those of all the trials that were taken."""


def run_simulation(
    history: Iterable[Timed],
    rule: str | None,
    settings: dict[str, Any],
    guards: list[Guard],
    problems: Problems,
    show: Progress,
    *,
    exports: bool,
) -> Simulation:
    with tempfile.TemporaryFile() as spool:
        script = Script(spool, to_ms(Settings.model_validate(settings).refresh), exports=exports)
        script.record(history)
        _require_records(script, rule, problems)
        source, timeline = script.source, script.source.timeline
        first = Replay(script, settings)
        scored = first.run(show, "Replaying")
        given, alerts = first.settings, dict(first.alerts)
        del first

        def replay(changes: dict[str, Any]) -> Result:
            return Replay(script, settings | changes).run(show, f"Trying {', '.join(changes)}")

        search = Search(script, given, scored, replay)
        search.try_defaults()
        search.try_graces()
        search.try_guard_fields()
        limit = suggest(timeline.absences, search.settings)
        search.try_limit(limit.settings)
    return Simulation(
        rule=script.rule,
        first_at=format_time(script.first_ms),
        last_at=format_time(timeline.last_ms),
        events=script.events,
        listings=source.listings,
        records=len(source.live),
        strangers=source.strangers,
        settings=given,
        results=[*(each.run(timeline) for each in guards), scored, replace(search.best, name="Holdback, recommended")],
        alerts=alerts,
        trials=search.trials,
        suggestion=replace(limit, settings=search.changes),
    )


def _require_records(script: Script, rule: str | None, problems: Problems) -> None:
    """A table of zeros would look like a good result."""
    source, causes = script.source, "".join(f"\n  {problem}" for problem in problems.first)
    if script.exports and not source.listings:
        raise SetupError(f"none of the exports could be read whole{causes}")
    if not (source.live or source.timeline.absences.by_key):
        raise SetupError(f"the history holds no record{f' of rule {rule!r}' if rule and not causes else ''}{causes}")
