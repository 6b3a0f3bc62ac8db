"""SCIM 2.0 (RFC 7643 and 7644) as a source: a service's users, or one group's members."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

import httpx

from ...schemas.jsontext import dumps
from .base import Export, Found, Origin, Row, Rows, stamp
from .config import ScimConfig
from .errors import SourceError
from .fetch import Fetcher, Refusal, parse_url, public_name
from .jsonrows import as_row
from .paged import is_live, path_segment
from .scimlist import multi_valued, read_list, resources, total_of
from .shape import MISSING, Shape, pick

_CANNOT_FILTER = (400, 403, 501)
_NO_GROUP = "00000000-0000-4000-8000-000000000000"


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

    def _users(self, fetcher: Fetcher, condition: str | None) -> tuple[Rows, int | None]:
        url, provider, config = self._url("Users", filter=condition), self._url("ServiceProviderConfig"), self._config
        return read_list(fetcher, url, provider, config.page_size, assume_whole=config.assume_whole)


class ScimUsers(_Scim):
    check_is_lookup = True

    @contextmanager
    def open(self, stopping: threading.Event) -> Iterator[Export]:
        made = stamp()
        rows, total = self._users(self._fetcher(stopping), self._config.filter)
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
        users = [user for user in resources(page) if isinstance(user, dict)]
        if len(users) != total_of(page) or any(self.shape.id(user).lower() != record_id.lower() for user in users):
            return SourceError("the server ignores the check's filter")
        # A filter ignores the case of most attributes, and a listing does not.
        return any(self.shape.id(user) == record_id and not self.shape.is_deleted(user) for user in users)


class ScimMembers(_Scim):
    @contextmanager
    def open(self, stopping: threading.Event) -> Iterator[Export]:
        made, fetcher = stamp(), self._fetcher(stopping)
        group = fetcher.get(self._url("Groups", self._config.group or "", attributes="members")).body
        if pick(group, "id") is MISSING:
            raise SourceError("the response is not a SCIM group: it has no id")
        members = multi_valued(group, "members")
        if not members and not self._config.assume_whole:
            members = self._unlisted_members(fetcher)
        yield Export(enumerate(map(_member_row, members), 1), *made, self.shape, "member")

    def _unlisted_members(self, fetcher: Fetcher) -> list[Row]:
        """AWS IAM Identity Center gives every group without its members, so an empty group needs other evidence."""
        if self._filters_by_group(fetcher):
            users = self._all_users(fetcher, _in_group(self._config.group or ""))
        elif self._other_groups_list_members(fetcher):
            users = []
        else:
            users = self._users_who_name_the_group(fetcher)
        return [{"value": pick(user, "id"), "type": "User"} for user in users]

    def _filters_by_group(self, fetcher: Fetcher) -> bool:
        """A server that ignores the filter would make everyone a member, even of a group that does not exist."""
        try:
            if not resources(fetcher.get(self._url("Users", filter=_in_group(self._config.group or "")))):
                return True
        except SourceError:
            return False
        try:
            return not resources(fetcher.get(self._url("Users", filter=_in_group(_NO_GROUP))))
        except Refusal as refusal:
            return refusal.status in (400, 404)

    def _other_groups_list_members(self, fetcher: Fetcher) -> bool:
        with suppress(Refusal):
            groups = resources(fetcher.get(self._url("Groups", attributes="members")))
            return any(multi_valued(each, "members") for each in groups if pick(each, "id") != self._config.group)
        return False

    def _users_who_name_the_group(self, fetcher: Fetcher) -> list[Row]:
        users = self._all_users(fetcher, None)
        if all(pick(user, "groups") is MISSING for user in users):
            users = [{"id": pick(user, "id")} | self._groups_of(fetcher, str(pick(user, "id"))) for user in users]
        if users and all(pick(user, "groups") is MISSING for user in users):
            raise SourceError(
                "the group lists no members, and the server shows membership in no other way; "
                "if it really is empty, set assume_whole = true"
            )
        return [user for user in users if self._is_member(user)]

    def _all_users(self, fetcher: Fetcher, condition: str | None) -> list[Row]:
        rows, total = self._users(fetcher, condition)
        users: dict[str, Row] = {}
        for _, user in rows:
            if isinstance(user, SourceError):
                raise user
            users[self.shape.id(user)] = user
        if total not in (None, len(users)):
            raise SourceError(f"it states a total of {total} users, but gave {len(users)}")
        return list(users.values())

    def look_up(self, ids: Collection[str], stopping: threading.Event) -> Iterator[Found]:
        """Checks whether each user is a member, not whether the user exists.

        Servers truncate long lists of members, so for a user who is not listed, the user's own `groups` decides.
        """
        answers = list(self.scan_for(ids, stopping))
        yield from (found for found in answers if found.present)
        fetcher = self._fetcher(stopping)
        for found in answers:
            if not found.present:
                yield Found(found.id, self._is_member(self._groups_of(fetcher, found.id)), in_scope=True)

    def _groups_of(self, fetcher: Fetcher, user_id: str) -> Row:
        """The user with at least the attribute `groups`, if the server has it. Empty if there is no such user."""
        try:
            user = fetcher.get(self._url("Users", user_id, attributes="groups")).body
        except Refusal as refusal:
            if refusal.status in (404, 410):
                return {}
            raise
        return user if isinstance(user, dict) else {}

    def _is_member(self, user: Row) -> bool:
        return any(
            str(pick(group, "value")) == self._config.group and pick(group, "type") != "indirect"
            for group in multi_valued(user, "groups")
        )


def _in_group(group_id: str) -> str:
    return f"groups.value eq {dumps(group_id).decode()}"


def _member_row(member: object) -> Row | SourceError:
    if isinstance(member, dict) and (value := pick(member, "value")) is not MISSING:
        return {"id": value} | member
    return as_row(member)
