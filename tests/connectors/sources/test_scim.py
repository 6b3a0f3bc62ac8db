import pytest

from tests.support.sources import Directory, Reply, answers, read, serving, source

ACTIVE = "active eq true"


@pytest.fixture
def directory():
    with serving(directory := Directory(7)) as server:
        directory.url, directory.requests = server.url, server.requests
        directory.users["u1"]["active"] = False
        yield directory


def test_users_are_paged_by_what_the_server_gave_and_not_what_was_asked(directory):
    result = read("scim", url=directory.url + "/")
    assert (result.problem, result.records) == ("", directory.users)
    assert [request.query.get("startIndex") for request in directory.requests] == [None, "1", "4", "7", "8"]


def test_a_filter_scopes_the_listing(directory):
    result = read("scim", url=directory.url, filter=ACTIVE)
    assert (result.complete, len(result.ids), "u1" in result.ids) == (True, 6, False)
    assert result.events[0]["predicate"] != source("scim", url=directory.url).predicate


def test_a_user_who_leaves_while_pages_are_read_hides_nobody_else(directory):
    def respond(request):
        reply = directory(request)
        if "startIndex" in request.query:
            directory.users.pop("u0", None)
        return reply

    with serving(respond) as server:
        assert "states a total of 7, but gave 6" in read("scim", url=server.url).problem


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"totalResults": 0}, ""),
        ({"TOTALRESULTS": "1", "resources": [{"ID": "a"}]}, ""),
        ({"totalResults": 5}, "states a total of 5, but gave 0"),
        ({"totalResults": 5, "Resources": [{"id": "a"}]}, "repeats an earlier page"),
        ({"detail": "maintenance"}, "not a SCIM list"),
    ],
)
def test_list_responses(body, cause):
    with serving(lambda _: body) as server:
        result = read("scim", url=server.url)
    assert cause in result.problem
    assert result.complete == (not cause)


def test_users_are_checked_under_the_filter(directory):
    assert answers(source("scim", url=directory.url), "u1", "u9") == ["present", "absent"]
    scoped = source("scim", url=directory.url, filter=ACTIVE)
    assert answers(scoped, "u0", "u1", 'x" or id eq "u0') == ["present", "absent", "absent"]
    assert directory.requests[-1].query["filter"] == r'(active eq true) and id eq "x\" or id eq \"u0"'


def test_a_server_that_cannot_filter_is_asked_whether_the_user_exists(directory):
    scoped = source("scim", url=directory.url, filter=ACTIVE)
    directory.filters = "one term only"
    assert answers(scoped, "u1", "u9") == ["present exists", "absent exists"]
    directory.filters = "ignored"
    assert answers(scoped, "u6", "u9") == ["error", "error"]


def test_a_check_whose_answer_holds_no_user_is_an_error():
    with serving(lambda _: {"totalResults": 1, "Resources": [7]}) as server:
        assert answers(source("scim", url=server.url, filter=ACTIVE), "u0") == ["error"]


def test_users_known_by_another_attribute(directory):
    assert answers(source("scim", url=directory.url, id="userName"), "User0", "user0") == ["present", "absent"]
    assert answers(source("scim", url=directory.url, id="userName", fold_case=True), "user0") == ["present"]


def test_members_are_listed_and_checked_by_membership(directory):
    directory.members.remove("u2")
    directory.listed_limit = 3
    staff = source("scim", url=directory.url, group="staff")
    assert read("scim", url=directory.url, group="staff").ids == ["u0", "u1", "u3"]
    assert answers(staff, "u0", "u2", "u6", "u9") == ["present", "absent", "present", "absent"]


def test_a_group_with_no_members_differs_from_one_that_is_not_found(directory):
    directory.members.clear()
    assert read("scim", url=directory.url, group="staff").complete
    assert "HTTP 404" in read("scim", url=directory.url, group="stuff").problem
    assert answers(source("scim", url=directory.url, group="stuff"), "u0") == ["error"]
    with serving(lambda _: Reply({"detail": "maintenance"})) as server:
        assert "not a SCIM group" in read("scim", url=server.url, group="staff").problem


class IdentityCenter:
    """Ignores `startIndex`, gives a page's size as the total, and lists no group's members."""

    def __init__(self, count, *, cursors=True, group_filter="applied", strict_count=False):
        self.users = [{"id": f"u{n}"} for n in range(count)]
        self.cursors, self.group_filter, self.strict_count = cursors, group_filter, strict_count

    def __call__(self, request):
        query, users = request.query, self.users
        if request.path == "/Groups/staff":
            return {"id": "staff", "members": []}
        if request.path != "/Users":
            return next((user for user in users if request.path == f"/Users/{user['id']}"), Reply(status=404))
        if self.strict_count and int(query.get("count", 0)) > 100:
            return Reply({"scimType": "invalidCount"}, 400)
        if "filter" in query and self.group_filter == "refused":
            return Reply({"scimType": "invalidFilter"}, 400)
        if "filter" in query and self.group_filter == "applied":
            users = users[::2] if query["filter"] == 'groups.value eq "staff"' else []
        size = min(int(query.get("count", 100)), 100)
        if not self.cursors or "cursor" not in query:
            return {"totalResults": len(users[:size]), "startIndex": 1, "Resources": users[:size]}
        end = int(query["cursor"].removeprefix("+/=") or 0) + size
        return {"Resources": users[end - size : end], **({"nextCursor": f"+/={end}"} if end < len(users) else {})}


def read_from(respond, **options):
    with serving(respond) as server:
        return read("scim", url=server.url, **options)


@pytest.mark.parametrize("strict_count", [False, True])
@pytest.mark.parametrize("count", [0, 100, 250])
def test_cursors_are_used_where_they_are_offered(count, strict_count):
    result = read_from(IdentityCenter(count, strict_count=strict_count))
    assert (result.problem, len(result.ids)) == ("", count)


@pytest.mark.parametrize(
    ("total", "last", "cause"),
    [
        (2, {"Resources": [{"id": "b"}]}, ""),
        (1, {"Resources": [{"id": "b"}]}, ""),
        (3, {"Resources": [{"id": "b"}]}, "states a total of 3, but gave 2"),
        (1, {"detail": "maintenance"}, "not a SCIM list"),
        (1, Reply({"scimType": "expiredCursor"}, 400), "HTTP 400"),
        (1, {"Resources": [], "nextCursor": "x"}, "repeats an earlier page"),
    ],
)
def test_cursor_pages(total, last, cause):
    first = {"totalResults": total, "Resources": [{"id": "a"}], "nextCursor": "x"}
    result = read_from(lambda request: last if request.query["cursor"] else first)
    assert (result.complete, cause in result.problem) == (not cause, True)


def test_a_full_page_from_a_server_that_cannot_page_is_not_the_whole():
    assert "a full page of 100" in read_from(IdentityCenter(250, cursors=False)).problem
    assert "a full page of 7" in read_from(IdentityCenter(250, cursors=False), page_size=7).problem
    assert read_from(IdentityCenter(100, cursors=False), assume_whole=True).complete
    assert read_from(IdentityCenter(99, cursors=False)).complete
    seven = IdentityCenter(7, cursors=False)
    limited = read_from(lambda r: {"filter": {"maxResults": 7}} if "Config" in r.path else seven(r))
    assert "a full page of 7" in limited.problem


def test_a_full_page_is_the_whole_if_the_total_is_real():
    users = [{"id": n} for n in range(100)]
    assert read_from(lambda r: {"totalResults": 100, "Resources": users[: int(r.query["count"])]}).complete


def test_members_that_a_group_does_not_list_are_found_by_filter():
    with serving(IdentityCenter(250)) as server:
        result = read("scim", url=server.url, group="staff")
        assert (result.problem, result.ids) == ("", [f"u{n}" for n in range(0, 250, 2)])
        assert answers(source("scim", url=server.url, group="staff"), "u248", "u1") == ["present", "absent"]
    assert "a full page" in read_from(IdentityCenter(250, cursors=False), group="staff").problem


@pytest.mark.parametrize("group_filter", ["refused", "ignored"])
def test_an_empty_group_needs_other_evidence(group_filter):
    center = IdentityCenter(3, group_filter=group_filter)
    with serving(center) as server:
        assert "shows membership in no other way" in read("scim", url=server.url, group="staff").problem
        assert answers(source("scim", url=server.url, group="staff"), "u0") == ["error"]
    assert read_from(center, group="staff", assume_whole=True).complete
    groups = {"totalResults": 1, "Resources": [{"id": "other", "members": [{"value": "u0"}]}]}
    assert read_from(lambda r: groups if r.path == "/Groups" else center(r), group="staff").complete
    center.users[1]["groups"] = [{"value": "staff"}]
    result = read_from(center, group="staff")
    assert (result.problem, result.ids) == ("", ["u1"])
