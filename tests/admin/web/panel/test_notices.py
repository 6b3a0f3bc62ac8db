from tests.support.api import notification
from tests.support.panel import visit


def find(browser, button, **typed):
    return visit(browser, "/notices").press(button, **typed)


def test_a_request_leads_to_an_inbox_where_a_notice_is_marked_read(api, support):
    api.send(notification("a/b", "order/1", ["50%"], channels=["email"]))
    request = find(support, "Find the request", tenant="a/b", request_id="order/1")
    assert "It reached the inbox of 1 recipient." in request.text and "email Queued" in request.text
    inbox = request.follow("50%").follow("Inbox")
    assert "1 unread notice." in inbox.text
    inbox.press("Mark as read")
    api.runtime.drain()
    after = find(support, "Open the inbox", tenant="a/b", recipient="50%")
    assert "0 unread notices." in after.text and "Mark as read" not in after.buttons


def test_a_request_says_why_nobody_was_told(api, support):
    api.send(notification("t", "late", ["u"], delay="1h"))
    api.send(*({"type": "cancellation", "tenant": "t", "request_id": each} for each in ("late", "never")))
    late, never = (find(support, "Find the request", tenant="t", request_id=each) for each in ("late", "never"))
    assert "Nobody was told. It was cancelled during its delay." in late.text
    assert "Holdback has not accepted the request itself." in never.text


def test_redacted_wording_is_on_no_page(api, support):
    api.send(notification("t", "secret", ["v"]), {"type": "redact", "tenant": "t", "request_id": "secret"})
    request = find(support, "Find the request", tenant="t", request_id="secret")
    listed = request.follow("v")
    assert "Its wording is erased" in listed.text and "Your order" not in listed.text
    for page in (request, listed.follow("Inbox")):
        assert "Redacted" in page.text and "Your order" not in page.text


def test_nothing_found_is_said_plainly(support):
    assert "This inbox is empty" in find(support, "Open the inbox", tenant="t", recipient="nobody").text
    missing = find(support, "Find the request", tenant="t", request_id="unheard")
    assert missing.status == 404 and "has no request 'unheard'" in missing.text
