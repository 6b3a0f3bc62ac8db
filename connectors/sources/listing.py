"""A rule's source, of whichever kind: it gives listings, and answers checks.

source = open_source(config, "users")
reading = source.read()
for event in reading:
    client.send(event)
reading.acknowledge()
"""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ...schemas.record_events import CheckResult
from .base import Found, Origin
from .config import FileConfig, HttpConfig, ScimConfig, SingerConfig, SourceOptions, SqlConfig
from .errors import SourceError, quoted
from .fields import SeenFields
from .files import FileOrigin
from .reading import Reading, dumps_sorted

_SAMPLE_IDS = 3


class Checked(NamedTuple):
    results: list[CheckResult]
    """One for each request, in order."""
    problems: list[str]
    """The distinct causes of the answers that are `error`."""


class Source:
    """A rule's source. It holds no connection between calls."""

    def __init__(self, rule: str, config: SourceOptions, origin: Origin) -> None:
        self.rule, self.config, self._origin = rule, config, origin
        self.name = origin.name
        self.can_check = origin.can_check
        # An option that is not set must not change the digest, which would void the standing marks on an upgrade.
        spelling = [sorted(config.normalize_id), config.pad_id] if config.normalize_id or config.pad_id else []
        scope = dumps_sorted([origin.scope, config.id, config.fold_case, config.deleted_when, *spelling])
        self.predicate = config.predicate or f"{origin.scope[0]}:{hashlib.sha256(scope).hexdigest()[:12]}"

    def read(self, *, stopping: threading.Event | None = None) -> Reading:
        stopping = stopping or threading.Event()
        return Reading(
            self.rule, self.predicate, SeenFields(self.config), self._origin.open(stopping), self.name, stopping
        )

    def read_file(self, path: Path, *, as_of: datetime | None = None) -> Reading:
        """Read a past export of this source, made at `as_of` (by default, when the file was written)."""
        config = self.config
        if not isinstance(config, FileConfig):
            config = FileConfig(path=path, **{name: getattr(config, name) for name in SourceOptions.model_fields})
        origin, stopping = FileOrigin(config.model_copy(update={"path": path}), as_of), threading.Event()
        return Reading(self.rule, self.predicate, SeenFields(config), origin.open(stopping), origin.name, stopping)

    def check_all(self, requests: Sequence[Mapping[str, Any]], stopping: threading.Event | None = None) -> Checked:
        """Answer each `check.requested`. Whatever goes wrong is `error`, never `absent`, and is among the problems."""
        found = self._look_up(list(dict.fromkeys(request["id"] for request in requests)), stopping or threading.Event())
        results = [
            CheckResult(
                rule=self.rule,
                id=request["id"],
                predicate=self.predicate if found[request["id"]].in_scope else "exists",
                answer=found[request["id"]].answer,
                seq=request.get("seq"),
            )
            for request in requests
        ]
        errors = (each.present for each in found.values() if isinstance(each.present, SourceError))
        return Checked(results, list(dict.fromkeys(f"{self.name}: {error}" for error in errors)))

    def _look_up(self, ids: list[str], stopping: threading.Event) -> dict[str, Found]:
        found: dict[str, Found] = {}
        try:
            if not self.can_check:
                raise SourceError("this source has no way to check a record")
            for each in self._origin.look_up(ids, stopping) if ids else ():
                found[each.id] = each
            answers = {each.answer for each in found.values()}
            if self._origin.check_is_lookup and "absent" in answers and "present" not in answers:
                self._validate_lookup(stopping)
        except SourceError as error:
            present = {key: each for key, each in found.items() if each.present is True}
            return {key: present.get(key) or Found(key, error, in_scope=False) for key in ids}
        return found

    def _validate_lookup(self, stopping: threading.Event) -> None:
        """A mistyped URL answers 404 for every id, so `absent` counts only if the lookup finds an id that is listed."""
        with self._origin.open(stopping) as export:
            listed = list(islice(export.live_ids(stopping), _SAMPLE_IDS))
        if listed and not any(each.present is True for each in self._origin.look_up(listed, stopping)):
            raise SourceError(f"the check does not find {quoted(listed[0])}, which is listed, so it proves no absence")


def open_source(config: SourceOptions, rule: str) -> Source:
    """Touches nothing yet. Libraries are imported here, so that each is loaded only by those who use it."""
    match config:
        case FileConfig():
            return Source(rule, config, FileOrigin(config))
        case SqlConfig():
            from .sql import SqlOrigin

            return Source(rule, config, SqlOrigin(config))
        case HttpConfig():
            from .paged import HttpOrigin

            return Source(rule, config, HttpOrigin(config))
        case ScimConfig():
            from .scim import ScimMembers, ScimUsers

            return Source(rule, config, ScimMembers(config) if config.group else ScimUsers(config))
        case SingerConfig():
            from .singer import SingerOrigin

            return Source(rule, config, SingerOrigin(config))
    raise TypeError(f"{type(config).__name__} is not a kind of source")
