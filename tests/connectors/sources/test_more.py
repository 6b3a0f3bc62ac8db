import pytest

from tests.support.sources import Reply, read, serving

PEOPLE = [{"id": n, "next": "x", "total": 99, "done": False} for n in range(3)]
OTHERS = [{"id": n} for n in range(3, 6)]


@pytest.fixture(scope="module")
def pages():
    """Reads an API that gives these replies, and then the last one for ever."""
    with serving(None) as server:

        def read_pages(*replies, query="", **options):
            server.requests.clear()
            server.respond = lambda _: replies[min(len(server.requests), len(replies)) - 1]
            return read("http", url=f"{server.url}/people{query}", records="people", **options)

        yield read_pages


@pytest.mark.parametrize(
    ("envelope", "sign"),
    [
        ({"totalSize": 250}, "totalSize"),
        ({"total_people": "4"}, "total_people"),
        ({"@odata.count": 4}, "@odata.count"),
        ({"hits": {"total": {"value": 4}}}, "hits.total"),
        ({"page": {"totalPages": 2}}, "page.totalPages"),
        ({"meta": {"last_page": 2}}, "meta.last_page"),
        ({"remaining": 1}, "remaining"),
        ({"done": False}, "done"),
        ({"isLast": False, "total": 3}, "isLast"),
        ({"IsTruncated": "true"}, "IsTruncated"),
        ({"incomplete_results": True, "total_count": 3}, "incomplete_results"),
        ({"a": {"b": {"c": {"d": {"more_records": 1}}}}}, "a.b.c.d.more_records"),
        ({"nextRecordsUrl": "/q-100"}, "nextRecordsUrl"),
        ({"total": 3, "next_page": 2}, "next_page"),
        ({"_links": {"next": {"href": "/2"}}}, "_links.next"),
        ({"links": [{"rel": "self", "href": "/1"}, {"rel": "next", "href": "/2"}]}, "links.next"),
        ({"continuationToken": "abc"}, "continuationToken"),
        ({"LastEvaluatedKey": {"id": {"N": "2"}}}, "LastEvaluatedKey"),
        ({"offset": "itr1/rec2"}, "offset"),
        ({"cursor": "abc"}, "cursor"),
    ],
)
def test_a_first_page_that_says_there_is_more_is_not_the_whole_unless_overruled(pages, envelope, sign):
    reply = {"people": PEOPLE} | envelope
    assert f"'{sign}' says that there is more, but no paging is set" in pages(reply).problem
    assert f"'{sign}' says that there is more, but next does not" in pages(reply, next="nxt").problem
    assert pages(reply, ignore_signs=sign).complete


@pytest.mark.parametrize(
    "header", [{"X-Total-Count": 4}, {"X-WP-TotalPages": 2}, {"X-Next-Page": 2}, {"Content-Range": "0-2/4"}]
)
def test_a_header_may_say_so(pages, header):
    reply, sign = Reply({"people": PEOPLE}, headers=header), f"header:{next(iter(header))}"
    assert f"'{sign.lower()}' says that there is more" in pages(reply).problem
    assert pages(reply, ignore_signs=sign).complete
    assert pages(reply, ignore_signs="*").complete


def test_a_near_miss_of_next_is_a_sign_whatever_its_name(pages):
    assert "'weiter' says" in pages({"people": PEOPLE, "weiter": "/2"}, next="weitr").problem


@pytest.mark.parametrize(
    "envelope",
    [
        {"total": 3, "next": None, "done": True, "offset": 0, "limit": 100, "page": 1, "pages": 1, "size": 100},
        {"next_cursor": "", "next_page": 0, "next_offset": -1, "links": {"next": {"href": None}, "last": "/1"}},
        {"nextSyncToken": "abc", "@odata.deltaLink": "/d", "next_invoice": "2026-01-01", "total_amount": 900},
        {"pageInfo": {"endCursor": "abc", "hasNextPage": False, "hasPreviousPage": True}},
        {"next_offset": 3, "total": 3, "cursor": "abc"},
        {"count": 50, "rate_limit": {"limit": 100}, "quota_remaining": 99},
        {"rate_limit": {"remaining": 99, "total": 100}},
        {"team": {"id": 1, "total": 80}, "facets": [{"count": 70}], "included": [{"id": 1, "done": False}]},
    ],
)
def test_a_whole_list_is_not_taken_for_a_part(pages, envelope):
    assert pages({"people": PEOPLE} | envelope, query="?count=50").problem == ""


@pytest.mark.parametrize(("first", "last", "complete"), [(9, 9, False), (6, 7, True), (7, 6, True), (9, None, False)])
def test_links_that_end_short_of_the_total_are_a_part_but_a_change_meanwhile_is_not(pages, first, last, complete):
    replies = {"people": PEOPLE, "total": first, "next": "/2"}, {"people": OTHERS, "total": last, "after": "abc"}
    assert pages(*replies, next="next").complete == complete


@pytest.mark.parametrize("sign", [{"has_more": True}, {"next": "/3"}, {"total": 6}, {"total_pages": 3}])
def test_an_empty_page_that_says_there_is_more_is_not_the_end(pages, sign):
    replies = {"people": PEOPLE}, {"people": []} | sign, {"people": OTHERS}, {"people": []}
    result = pages(*replies, page_param="page")
    assert (result.problem, len(result.ids)) == ("", 6)
    assert "says that there is more, but the page is empty after 3" in pages(*replies, offset_param="at").problem


def test_empty_pages_are_not_read_for_ever(pages):
    assert "page 21: its 'more'" in pages({"people": PEOPLE}, {"people": [], "more": True}, page_param="p").problem


@pytest.mark.parametrize("second", [Reply(status=404), {"people": PEOPLE}])
def test_a_total_that_is_only_the_size_of_the_page_does_not_outrank_a_flag(pages, second):
    first = {"people": PEOPLE, "total": 3, "has_more": True}
    assert "the server gives no further page" in pages(first, second, page_param="page", total="total").problem


@pytest.mark.parametrize("paging", [{"page_param": "page"}, {"next": "next", "cursor_param": "at"}])
@pytest.mark.parametrize(
    ("last", "complete"),
    [
        ({}, True),
        ({"ok": True, "kind": "list", "people": None, "nextSyncToken": "abc"}, True),
        ({"ok": False}, False),
        ({"errors": [{"message": "timeout"}], "people": None}, False),
        ({"detail": "maintenance"}, False),
        ({"has_more": True}, False),
    ],
)
def test_a_last_page_may_leave_out_its_empty_list_but_an_error_is_no_last_page(pages, paging, last, complete):
    assert pages({"ok": True, "kind": "list", "people": PEOPLE, "next": "abc"}, last, **paging).complete == complete
    assert "no list at 'people'" in pages(last, **paging).problem
