"""A simulation as a table, and its recommendation as TOML."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ....agents.records.policy import DURATIONS
from ....connectors.text import clip
from ....schemas.times import format_duration, parse_duration, to_ms
from ..terminal import print_table, say
from .score import Result
from .simulation import Simulation

_LONGEST_NAME = 40
_HEADINGS = ("withdrawn", "back in a week", "holds", "still held", "delay (most)")
_VALUE_HEADINGS = ("values blanked", "refilled")


def recommended_toml(stated: dict[str, Any], simulation: Simulation) -> str:
    """The settings that were stated, with the recommended changes."""
    rule = simulation.rule
    key = rule if re.fullmatch(r"[\w-]+", rule, re.ASCII) else json.dumps(rule, ensure_ascii=False)
    return "\n".join([f"[rules.{key}]", *_assignments(stated | simulation.suggestion.settings)]) + "\n"


def print_text(simulation: Simulation, toml: str) -> None:
    what = f"{simulation.listings:,} listings" if simulation.listings else f"{simulation.events:,} events"
    days = f"from {simulation.first_at[:10]} to {simulation.last_at[:10]}"
    say(f"{what} {days}, ending with {simulation.records:,} records.")
    say()
    *compared, recommended = simulation.results
    rows = [(each.name, each) for each in compared]
    for trial in simulation.trials:
        name = trial.result.name or clip(", ".join(_assignments(trial.settings)), _LONGEST_NAME)
        rows.append((f"  {'+' if trial.taken else '-'} {name}", trial.result))
    rows.append((recommended.name, recommended))
    of_values = len(_VALUE_HEADINGS) if any(each.blanked for each in compared) else 0
    print_table(
        ("", *_HEADINGS, *_VALUE_HEADINGS[:of_values]),
        ((name, *_cells(each), *(each.blanked, each.refilled)[:of_values]) for name, each in rows),
    )
    say()
    say("A change marked + is recommended, and the rows below it include it. One marked - is not.")
    if simulation.alerts:
        say(f"Holdback's alerts: {', '.join(f'{count:,} {kind}' for kind, count in simulation.alerts.items())}.")
    suggestion = simulation.suggestion
    window = format_duration(to_ms(parse_duration(suggestion.settings.get("window", simulation.settings.window))))
    say(f"The most lasting deletions in an ordinary window of {window}: {suggestion.peak:,}.")
    if suggestion.incidents:
        say(f"Windows left out as incidents, which a limit should hold: {suggestion.incidents:,}.")
    say()
    say("Recommended:" if suggestion.settings else "Recommended, with no change:")
    say()
    for line in toml.splitlines():
        say(line)


def _assignments(settings: dict[str, Any]) -> Iterator[str]:
    """TOML has no null, so a setting that is off is left out."""
    for name, value in settings.items():
        if value is None and name == "max_count":
            yield 'max_count = "none"'
        elif value is not None:
            text = format_duration(round(1000 * value)) if name in DURATIONS else value
            yield f"{name} = {json.dumps(text, ensure_ascii=False)}"


def _cells(result: Result) -> tuple[object, ...]:
    return result.withdrawn, result.returned, result.holds, result.held_at_end, _delay(result)


def _delay(result: Result) -> str | None:
    if result.median_delay_s is None or result.longest_delay_s is None:
        return None
    return f"{_rounded(result.median_delay_s)} ({_rounded(result.longest_delay_s)})"


def _rounded(seconds: float) -> str:
    size_s, unit = next((each for each in ((86_400, "d"), (3600, "h"), (60, "m")) if seconds >= each[0]), (1, "s"))
    return f"{round(seconds / size_s, 1):g}{unit}"
