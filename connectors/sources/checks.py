"""Answers to `check.requested`. Whatever goes wrong is `error`, and never `absent`."""

import threading
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ...schemas.record_events import CheckResult
from .base import Found, Origin
from .errors import SourceError, quoted

_SAMPLE_IDS = 3


class Checked(NamedTuple):
    results: list[CheckResult]
    """One for each request, in order."""
    problems: list[str]
    """The distinct causes of the answers that are `error`."""


def answer(
    origin: Origin, rule: str, predicate: str, requests: Sequence[Mapping[str, Any]], stopping: threading.Event
) -> Checked:
    found = _look_up(origin, list(dict.fromkeys(request["id"] for request in requests)), stopping)
    results = [
        CheckResult(
            rule=rule,
            id=request["id"],
            predicate=predicate if found[request["id"]].in_scope else "exists",
            answer=found[request["id"]].answer,
            seq=request.get("seq"),
        )
        for request in requests
    ]
    errors = (each.present for each in found.values() if isinstance(each.present, SourceError))
    return Checked(results, list(dict.fromkeys(f"{origin.name}: {error}" for error in errors)))


def _look_up(origin: Origin, ids: list[str], stopping: threading.Event) -> dict[str, Found]:
    found: dict[str, Found] = {}
    try:
        if not origin.can_check:
            raise SourceError("this source has no way to check a record")
        for each in origin.look_up(ids, stopping) if ids else ():
            found[each.id] = each
        answers = {each.answer for each in found.values()}
        if origin.check_is_lookup and "absent" in answers and "present" not in answers:
            _validate_lookup(origin, stopping)
    except SourceError as error:
        present = {key: each for key, each in found.items() if each.present is True}
        return {key: present.get(key) or Found(key, error, in_scope=False) for key in ids}
    return found


def _validate_lookup(origin: Origin, stopping: threading.Event) -> None:
    """A mistyped URL answers 404 for every id, so `absent` counts only if the lookup finds an id that is listed."""
    with origin.open(stopping) as export:
        listed = list(islice(export.live_ids(stopping), _SAMPLE_IDS))
    if listed and not any(each.present is True for each in origin.look_up(listed, stopping)):
        raise SourceError(f"the check does not find {quoted(listed[0])}, which is listed, so it proves no absence")
