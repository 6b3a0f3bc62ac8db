"""A posted form as the fields of a command."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Annotated, Any, Final
from urllib.parse import unquote

import msgspec
from fastapi import Depends, Request
from starlette.datastructures import FormData

from ....schemas.jsontext import dumps, loads
from ....schemas.times import parse_duration
from ..access.guards import Anyone
from ..problems import Problem, invalid
from ..settings import read_percent

JSON_FIELDS: Final = ("where", "settings", "at_most")
"""Forms carry these fields of a command as JSON."""

_WHOLE = re.compile(r"\d{1,18}|\d{1,3}([, ]\d{3}){1,5}", re.ASCII)


async def _posted(request: Request, caller: Anyone) -> FormData:
    """It depends on `caller` so that the body is read only after authentication."""
    return await request.form(max_files=0)


Posted = Annotated[FormData, Depends(_posted)]


class Mistakes(dict[str, str]):
    """What is wrong with a form, by field and in the words of its labels. "" stands for the form as a whole."""

    def __init__(self, labels: Mapping[str, str] | None = None) -> None:
        self.labels = labels or {}

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Keep a 400 that the block raises, and go on. Its message is one or more of `field: cause`."""
        try:
            yield
        except Problem as problem:
            if problem.status != 400:
                raise
            for mistake in problem.body.message.split("; "):
                path, _, cause = mistake.removeprefix("settings.").partition(": ")
                name = path.partition(".")[0]
                self.setdefault(*((name, f"{self.labels[name]}: {cause}") if name in self.labels else ("", mistake)))


def text(form: FormData, name: str) -> str:
    return str(form.get(name, "")).replace("\r\n", "\n").strip()


def lines(typed: str) -> list[str]:
    return [line.strip() for line in typed.split("\n") if line.strip()]


def whole_number(name: str, typed: str) -> int:
    """With or without the separators that the pages themselves print."""
    if not _WHOLE.fullmatch(typed):
        raise invalid(f"{name}: must be a whole number")
    return int(re.sub("[, ]", "", typed))


def percentage(name: str, typed: str) -> float:
    """As a fraction. The sign is required, since a bare 0.5 could mean 0.5% or 50%."""
    if (share := read_percent(typed)) is None or share > 1:
        raise invalid(f"{name}: must be from 0% to 100%, with its % sign")
    return share


def duration(name: str, typed: str) -> timedelta:
    """The unit is required, since a bare 60 would be seconds where days were meant."""
    if typed[-1:].isalpha() or typed == "0":
        with suppress(ValueError):
            return parse_duration(typed)
    raise invalid(
        f"{name}: must be a length of time with its unit, such as 90s, 10m, 24h or 30d, and at most 100 years"
    )


def names(form: FormData, name: str) -> list[str]:
    """Templates percent-encode the names that they put in a form, as browsers alter line ends. `typed_*` is plain."""
    encoded = [unquote(str(value)) for value in form.getlist(name)]
    return list(dict.fromkeys(encoded + lines(text(form, f"typed_{name}"))))


def command_fields(form: FormData) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name in ("stop_id", "count", "expected_count"):
        if typed := text(form, name):
            fields[name] = whole_number(name, typed)
    for name in ("survivor", "duplicate", "until"):
        if name in form:
            fields[name] = unquote(text(form, name))
    for name in ("ids", "listings", "batches"):
        if items := names(form, name):
            fields[name] = items
    for name in JSON_FIELDS:
        if name in form:
            fields[name] = _object(name, unquote(text(form, name)))
    fields |= {flag: True for flag in ("adopt", "block", "erase") if flag in form}
    # Without its ids, a command means every record.
    if "choosing" in form and "ids" not in fields:
        raise invalid("no record is selected: tick the ones that you mean first")
    return fields


def _object(name: str, json: str) -> dict[str, Any]:
    with suppress(msgspec.DecodeError, ArithmeticError, RecursionError):
        if isinstance(value := loads(json), dict):
            return value
    raise invalid(f"{name}: must be a JSON object")


def with_note_and_id(form: FormData, action: str, fields: dict[str, Any]) -> dict[str, Any]:
    """The `command_id` is a hash of the form, so that one sent twice, as by a double click, is applied once."""
    fields = fields | ({"note": note} if (note := text(form, "note")) else {})
    if nonce := text(form, "nonce"):
        fields["command_id"] = hashlib.sha256(dumps([nonce, action, fields])).hexdigest()[:32]
    return fields
