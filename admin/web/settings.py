"""A rule's settings as people read and type them, in the panel and on the command line."""

from typing import Any, Final

from ...schemas.jsontext import dumps
from ...schemas.times import format_duration

DURATIONS: Final = ("window", "deletion_delay", "refresh", "grace", "retention")


def setting_text(name: str, value: Any) -> str:
    """A setting of the API, in the form that `rule set` accepts."""
    if name in DURATIONS and value is not None:
        return format_duration(round(value * 1000))
    return value if isinstance(value, str) else dumps(value).decode()
