"""SCIM 2.0 (RFC 7643 and 7644) as a source: a service's users, or one group's members."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from ...schemas.jsontext import dumps
from .base import Export, Found, Origin, Row, stamp
from .config import ScimConfig
from .errors import SourceError
from .fetch import Fetcher, Page, Refusal, parse_url, public_name
from .jsonrows import as_row
from .paged import is_live, path_segment
from .pages import read_total, walk
from .shape import MISSING, Shape, pick

_CANNOT_FILTER = (400, 403, 501)


class _Scim(Origin):
    can_check = True

    def __init__(self, config: ScimConfig) -> None:
        self._config = config
        self._base = config.url.get_secret_value()
        self.name = public_name(self._base)
        self.scope = ("scim", self._base.rpartition("@")[2].rstrip("/"), config.filter, config.group)
        self.shape = Shape(config)

    def _url(self, *segments: str, **params: str | int | None) -> httpx.URL:
        base, mark, query = self._base.partition("?")
        url = parse_url("/".join([base.rstrip("/"), *map(path_segment, segments)]) + mark + query)
        return url.copy_merge_params({name: value for name, value in params.items() if value is not None})

    def _fetcher(self, stopping: threading.Event) -> Fetcher:
        return Fetcher(self._config, self._url(), "application/scim+json, application/json", stopping)


class ScimUsers(_Scim):
    check_is_lookup = True

    @contextmanager
    def open(self, stopping: threading.Event) -> Iterator[Export]:
        config, made = self._config, stamp()

        def next_url(page: Page | None, pages: int, count: int) -> httpx.URL:
            return self._url("Users", filter=config.filter, startIndex=count + 1, count=config.page_size)

        fetcher = self._fetcher(stopping)
        first = fetcher.get(next_url(None, 0, 0))
        total = _total(first)
        rows = walk(fetcher, first, _resources, next_url, counted=True, total=total)
        yield Export(rows, *made, self.shape, "user", total)

    def look_up(self, ids: Collection[str], stopping: threading.Event) -> Iterator[Found]:
        addressable, scoped = self._config.id == ["id"], self._config.filter is not None
        filters = scoped or not addressable
        fetcher = self._fetcher(stopping)
        for record_id in ids:
            if filters:
                try:
                    yield Found(record_id, self._search(fetcher, record_id), in_scope=True)
                    continue
                except Refusal as refusal:
                    if not addressable or refusal.status not in _CANNOT_FILTER:
                        raise
                    filters = False
            yield Found(record_id, is_live(fetcher, self._url("Users", record_id), self.shape), not scoped)

    def _search(self, fetcher: Fetcher, record_id: str) -> bool | SourceError:
        parts = self.shape.parts(record_id)
        terms = [f"{name} eq {dumps(parts[name]).decode()}" for name in self.shape.id_fields]
        if self._config.filter:
            terms.insert(0, f"({self._config.filter})")
        page = fetcher.get(self._url("Users", filter=" and ".join(terms)))
        users = [user for user in _resources(page) if isinstance(user, dict)]
        if len(users) != _total(page) or any(self.shape.id(user).lower() != record_id.lower() for user in users):
            return SourceError("the server ignores the check's filter")
        # A filter ignores the case of most attributes, and a listing does not.
        return any(self.shape.id(user) == record_id and not self.shape.is_deleted(user) for user in users)


class ScimMembers(_Scim):
    @contextmanager
    def open(self, stopping: threading.Event) -> Iterator[Export]:
        made = stamp()
        group = self._fetcher(stopping).get(self._url("Groups", self._config.group or "", attributes="members")).body
        if pick(group, "id") is MISSING:
            raise SourceError("the response is not a SCIM group: it has no id")
        rows = enumerate(map(_member_row, _multi_valued(group, "members")), 1)
        yield Export(rows, *made, self.shape, "member")

    def look_up(self, ids: Collection[str], stopping: threading.Event) -> Iterator[Found]:
        """Checks whether each user is a member, not whether the user exists.

        Servers truncate long lists of members, so for a user who is not listed, the user's own `groups` decides.
        """
        answers = list(self.scan_for(ids, stopping))
        yield from (found for found in answers if found.present)
        fetcher = self._fetcher(stopping)
        for found in answers:
            if not found.present:
                yield Found(found.id, self._user_has_group(fetcher, found.id), in_scope=True)

    def _user_has_group(self, fetcher: Fetcher, user_id: str) -> bool:
        try:
            user = fetcher.get(self._url("Users", user_id, attributes="groups")).body
        except Refusal as refusal:
            if refusal.status in (404, 410):
                return False
            raise
        return any(
            str(pick(group, "value")) == self._config.group and pick(group, "type") != "indirect"
            for group in _multi_valued(user, "groups")
        )


def _total(page: Page) -> int:
    if (total := pick(page.body, "totalResults")) is MISSING:
        raise SourceError("the response is not a SCIM list: it has no totalResults")
    return read_total(total)


def _resources(page: Page) -> list[Any]:
    _total(page)
    return _multi_valued(page.body, "Resources")


def _multi_valued(resource: object, name: str) -> list[Any]:
    """To SCIM, an attribute that is left out, null or an empty list is the same thing."""
    if (values := pick(resource, name)) is MISSING or values is None:
        return []
    if not isinstance(values, list):
        raise SourceError(f"the response's {name} is not a list")
    return values


def _member_row(member: object) -> Row | SourceError:
    if isinstance(member, dict) and (value := pick(member, "value")) is not MISSING:
        return {"id": value} | member
    return as_row(member)
