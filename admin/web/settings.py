"""A rule's settings as people read and type them, in the panel and on the command line."""

import re
from decimal import Decimal
from typing import Any, Final

from ...schemas.jsontext import dumps
from ...schemas.settings import SettingsPatch
from ...schemas.times import format_duration

_DURATIONS: Final = {name for name, field in SettingsPatch.model_fields.items() if "timedelta" in str(field.annotation)}
_PERCENT = re.compile(r"(\d{1,9}(?:\.\d{1,20})?|\.\d{1,20}) ?%", re.ASCII)


def setting_text(name: str, value: Any) -> str:
    """A setting of the API, in the form that `rule set` accepts."""
    if name in _DURATIONS and value is not None:
        return format_duration(round(value * 1000))
    if name == "max_fraction":
        return f"{Decimal(f'{100 * value:.12g}').normalize():f}%"
    return value if isinstance(value, str) else dumps(value).decode()


def read_percent(text: str) -> float | None:
    """Divided as a decimal, so that 2.9% is 0.029 and not 0.028999999999999998."""
    return float(Decimal(match[1]) / 100) if (match := _PERCENT.fullmatch(text)) else None
