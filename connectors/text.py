"""Other people's text made fit for a header, a log or a terminal, and counts, durations and commands in words."""

import re
import shlex
from datetime import timedelta

_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_UNITS_S = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int = 200) -> str:
    return clip(_BREAKS.sub(" ", text).strip(), limit)


def printable(text: str) -> str:
    """With every control character spelled out, so that it can neither forge a line nor drive a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rule_command(verb: str, rule: str, *options: object) -> str:
    """A line to paste, such as `holdback hold keep shop --stop 1`. A rule that looks like an option follows `--`."""
    words = [*options, "--", rule] if rule.startswith("-") else [rule, *options]
    return f"holdback {verb} {shlex.join(map(str, words))}"


def span(length: timedelta) -> str:
    """Rounded down, in the largest unit of which there are two, or exactly one."""
    seconds = max(0, int(length.total_seconds()))
    for unit, size_s in _UNITS_S:
        if seconds >= 2 * size_s or (seconds == size_s and unit != "day"):
            return counted(seconds // size_s, unit)
    return "under a second"
