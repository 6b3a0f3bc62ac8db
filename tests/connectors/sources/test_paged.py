import gzip
import json
import threading
import time
import zlib
from datetime import UTC, datetime, timedelta

import pytest

from holdback.connectors.sources import body, fetch
from tests.support.sources import Reply, answers, read, serving, source

PEOPLE = [{"id": n} for n in range(7)]
IDS = [str(n) for n in range(7)]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(fetch, "FIRST_WAIT_S", 0.001)


def read_from(respond, **options):
    with serving(respond) as server:
        result = read("http", url=f"{server.url}/people?team=ops", **options)
    result.requests = server.requests
    return result


def window(request):
    """Three people, and where the next three begin."""
    at = int(request.query.get("at", 0))
    return PEOPLE[at : at + 3], at + 3 if at + 3 < len(PEOPLE) else None


def by_header(request):
    people, at = window(request)
    links = '</people?at=0>; rel="first"' + (f', </people;v=1?f=a,b&at={at}>; rel="next last"' if at else "")
    return Reply(people, headers={"Link": links})


def by_link(request):
    people, at = window(request)
    return {"value": people, **({"@odata.nextLink": f"?at={at}"} if at else {})}


def by_cursor(request):
    people, at = window(request)
    return {"data": {"people": people}, "meta": {"cursor": at or "later", "has_more": at is not None}}


def by_page(request):
    return PEOPLE[(int(request.query["page"]) - 1) * 3 :][:3]


@pytest.mark.parametrize(
    ("respond", "options"),
    [
        (by_header, {}),
        (by_link, {"records": "value", "next": "@odata.nextLink"}),
        (by_cursor, {"records": "data.people", "next": "meta.cursor", "cursor_param": "at"}),
        (by_page, {"page_param": "page"}),
        (lambda request: window(request)[0], {"offset_param": "at"}),
    ],
)
def test_each_way_of_paging_reaches_the_end_within_its_bound(respond, options):
    result = read_from(respond, **options, max_pages=3)
    assert (result.problem, result.ids) == ("", IDS)
    assert "more than max_pages, 2" in read_from(respond, **options, max_pages=2).problem


def test_paging_keeps_the_urls_own_query():
    assert [request.query for request in read_from(by_page, page_param="page").requests][1] == {
        "team": "ops",
        "page": "2",
    }


@pytest.mark.parametrize(
    ("respond", "options", "cause"),
    [
        (by_link, {"records": "value"}, "'@odata.nextLink' says that there is more"),
        (by_link, {"records": "value", "next": "nextLnk"}, "'@odata.nextLink' says that there is more"),
        (by_cursor, {"records": "data.people"}, "'meta.has_more' says that there is more"),
        (by_link, {"records": "people"}, "no list at 'people'; its keys are 'value'"),
        (by_link, {}, "set records"),
        (lambda _: {"rows": PEOPLE, "n": "?again"}, {"records": "rows", "next": "n"}, "page 3: it repeats"),
        (lambda _: PEOPLE, {"page_param": "ignored"}, "page 2: it repeats"),
        (lambda _: {"rows": [], "n": "file:///x"}, {"records": "rows", "next": "n"}, "not an HTTP URL"),
        (lambda _: Reply(b"<html>Sign in</html>"), {}, "it is not JSON"),
        (lambda _: Reply(b'[{"id": 1}]', headers={"Content-Length": 99}), {}, "the connection failed"),
        (lambda _: Reply(PEOPLE, 206), {}, "HTTP 206"),
        (lambda _: Reply(status=302, headers={"Location": "/people"}), {}, "redirects more than"),
        (lambda _: Reply(status=429, headers={"Retry-After": 3600}), {}, "asks for a wait of more than"),
        (lambda _: PEOPLE, {"total": "header:X-Total"}, "the response has no 'header:X-Total'"),
    ],
)
def test_a_read_that_may_have_missed_something_is_not_complete(respond, options, cause):
    assert cause in read_from(respond, **options).problem


@pytest.mark.parametrize(("status", "cause"), [(404, "HTTP 404 Not Found"), (500, "(tried 5 times)")])
def test_an_error_midway_keeps_what_came_before(status, cause):
    result = read_from(lambda r: by_page(r) if r.query["page"] == "1" else Reply(status=status), page_param="page")
    assert ": page 2: " in result.problem
    assert cause in result.problem
    assert result.ids == IDS[:3]


def test_the_total_is_compared_with_distinct_ids():
    def stating(total, people):
        def respond(request):
            page = people[int(request.query["at"]) :][:3]
            return Reply(page, 200 if page else 404, {"X-Total": total})

        return read_from(respond, offset_param="at", total="header:x-total").problem

    assert stating(7, PEOPLE) == ""
    assert "states a total of 7, but gave 6 distinct ids" in stating(7, [*PEOPLE[:3], *PEOPLE[2:6]])
    assert "states a total of 3, but gave 7 distinct ids" in stating(3, PEOPLE)


def test_a_retry_waits_as_long_as_it_is_asked_to():
    times = []

    def respond(_):
        times.append(time.monotonic())
        return PEOPLE if len(times) > 1 else Reply(status=429, headers={"Retry-After": 1})

    assert read_from(respond).complete
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(
    ("status", "remaining", "reset", "wait_s", "cause"),
    [
        (403, 0, lambda now: now + 3500, 3500, ""),
        (429, 0, lambda now: (now + 60) * 1000, 60, ""),
        (429, 0, lambda now: 60, 60, ""),
        (403, 0, lambda now: now - 60, 0, ""),
        (403, 0, lambda now: now + 86_400, None, "rate limit is used up, and asks for a wait of more than 3900 s"),
        (403, 4999, lambda now: now + 60, None, "HTTP 403 Forbidden"),
    ],
)
def test_a_rate_limit_is_waited_out(monkeypatch, status, remaining, reset, wait_s, cause):
    waits = []
    monkeypatch.setattr(fetch.tenacity, "sleep_using_event", lambda _: waits.append)
    headers = {"x-ratelimit-remaining": remaining, "x-ratelimit-reset": reset(int(time.time()))}
    result = read_from(lambda _: PEOPLE if waits else Reply(status=status, headers=headers))
    assert (result.complete, cause in result.problem) == (not cause, True)
    assert waits == ([] if cause else [pytest.approx(wait_s, abs=5)])


def test_a_silent_server_times_out():
    done = threading.Event()
    problem = read_from(lambda _: done.wait(30), timeout="50ms", retries=0).problem
    done.set()
    assert "no answer in 0.05 s" in problem


def test_a_response_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(fetch, "MAX_BODY_BYTES", 20)
    assert "larger than 20 bytes" in read_from(lambda _: PEOPLE).problem


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("gzip, gzip", lambda data: gzip.compress(gzip.compress(data))),
    ],
)
def test_the_limit_holds_for_what_a_response_unpacks_to(monkeypatch, encoding, pack):
    reply = Reply(pack(b" " * 3_000_000 + json.dumps(PEOPLE).encode()), headers={"Content-Encoding": encoding})
    assert read_from(lambda _: reply).ids == IDS
    monkeypatch.setattr(fetch, "MAX_BODY_BYTES", 100_000)
    assert "larger than 100000 bytes" in read_from(lambda _: reply).problem


@pytest.mark.parametrize(("limit", "cause"), [("MAX_CONTAINERS", "7 objects and lists"), ("MAX_VALUES", "7 values")])
def test_a_response_with_too_many_values_is_refused(monkeypatch, limit, cause):
    monkeypatch.setattr(body, limit, 7)
    assert f"more than {cause}" in read_from(lambda _: PEOPLE).problem


@pytest.mark.parametrize("way", ["Link", "Location"])
def test_credentials_never_follow_a_link_to_another_origin(way):
    with serving(lambda _: PEOPLE) as other:
        headers = {"Set-Cookie": "session=s3cret", way: other.url if way == "Location" else f"<{other.url}>; rel=next"}
        reply = Reply([], 302 if way == "Location" else 200, headers)
        result = read_from(lambda _: reply, token="s3cret", headers={"X-Key": "s3cret"})
    assert result.ids == IDS
    assert (result.requests[0].headers["Authorization"], result.requests[0].headers["X-Key"]) == (
        "Bearer s3cret",
        "s3cret",
    )
    assert "s3cret" not in str(other.requests[0].headers)


def test_secrets_reach_no_message_and_no_event():
    with serving(lambda request: Reply(str(request), 403)) as server:
        url = server.url.replace("//", "//me:s3cret@") + "/s3cret?key=s3cret"
        results = [read("http", url=url, token=token) for token in (None, "s3cret\nx", "s3creté")]
        results += [read("http", url=url, headers={name: "s3creté"}) for name in ("X-Key", "Clé à")]
    assert server.requests[0].headers["Authorization"] == "Basic bWU6czNjcmV0"
    assert all(result.problem and "s3cret" not in result.problem + str(result.events) for result in results)


def test_an_export_is_as_old_as_the_response_says():
    reply = Reply(PEOPLE, headers={"Last-Modified": "Mon, 03 Mar 2025 06:00:00 GMT", "Age": 7200})
    start = read_from(lambda _: reply, as_of="header:Last-Modified").events[0]
    assert start["watermark"] == start["as_of"] == "2025-03-03T06:00:00Z"
    assert read_from(lambda _: reply).summary.as_of <= datetime.now(UTC) - timedelta(hours=2)


def one_person(request):
    return {
        "/people": PEOPLE,
        "/people/0": {"id": 0},
        "/people/left": {"id": "left", "active": False},
        "/people/gone": Reply(status=410),
        "/people/hidden": Reply(status=403),
        "/people/odd": {"error": "no such person"},
        "/people/down": Reply(status=503),
        "/people/moved": Reply(status=302, headers={"Location": "/login"}),
    }.get(request.path, Reply(status=404))


def checking(server, path="/people/{id}", **options):
    options |= {"deleted_when": {"active": False}}
    return source("http", url=f"{server.url}/people", check_url=server.url + path, **options)


def test_only_not_found_and_a_deleted_record_are_absent():
    with serving(one_person) as server:
        found = answers(checking(server, check_predicate="listing"), "0", "left", "gone", "9", "hidden", "odd")
        assert found == ["present", "absent", "absent", "absent", "error", "error"]
        assert answers(checking(server), "9") == ["absent exists"]
        assert answers(checking(server), "0", "down", "9") == ["present exists", "error", "error"]
        assert answers(checking(server), "moved") == ["error"]


def test_a_mistyped_check_url_proves_no_absence():
    with serving(one_person) as server:
        assert answers(checking(server, "/persons/{id}"), "0", "9") == ["error", "error"]


def test_an_id_stays_one_segment_of_the_url():
    with serving(one_person) as server:
        answers(checking(server), "..", "a/../0?x#y", "0")
    assert [request.raw_path for request in server.requests[:2]] == ["/people/%2E%2E", "/people/a%2F..%2F0%3Fx%23y"]
