"""Every route of the panel, enumerated so that a new one cannot be forgotten."""

import re
from urllib.parse import quote

import pytest

from holdback.admin.web.panel import router
from tests.support.api import bearer, token
from tests.support.local import eventually
from tests.support.panel import Page, browser_of, furnish, visit

OPEN = {"GET /signin", "POST /signin", "POST /signout", "GET /static/panel.css", "GET /static/icon.svg"}
ROUTES = {f"{method} {route.path_format}" for route in router.routes for method in route.methods}
GUARDED = sorted(ROUTES - OPEN)
# Whatever is not named here is for support alone. For a producer, the paths name a rule and a tenant that are not its.
ALLOWED = {
    "wall": {"GET /", "GET /unknown-fields", "GET /rules", "GET /rules/{rule}", "GET /rules/{rule}/stops/{stop_id}"},
    "shop": {"GET /", "GET /unknown-fields", "GET /rules", "GET /notices", "GET /notices/requests"},
}
VALUES = {"rule": "invoices", "stop_id": "1", "action": "discard"}


@pytest.fixture(scope="module")
def pages(api):
    furnished = furnish(api)
    eventually(lambda: api.get("rules")["total"] == 4 and api.get("stops")["total"] == 2)
    return furnished


def call(browser, route, headers=None, **form):
    method, address = route.split()
    address = re.sub(r"\{(\w+)\}", lambda match: VALUES.get(match[1], "other"), address)
    return browser.request(method, address, data=form or None, headers=headers, follow_redirects=False)


def csrf_of(browser):
    return browser.app.state.access.csrf_token(browser.cookies["holdback_session"])


@pytest.mark.parametrize("headers", [{}, bearer("nobody"), {"Cookie": f"holdback_session={token('ana')}"}])
def test_every_route_refuses_a_missing_or_wrong_sign_in(api, pages, headers):
    assert len(GUARDED) > 18 and OPEN < ROUTES
    browser = browser_of(api)
    for route in GUARDED:
        page = Page(browser, call(browser, route, headers))
        assert (page.status, page.buttons) == (401, ["Sign in"]), route


@pytest.mark.parametrize("name", ALLOWED)
def test_every_route_refuses_an_under_scoped_sign_in(api, pages, name):
    statuses = {}
    for route in GUARDED:
        browser = browser_of(api, name)
        statuses[route] = call(browser, route, csrf=csrf_of(browser)).status_code
    assert {route for route, status in statuses.items() if status != 403} == ALLOWED[name]


def test_every_form_refuses_a_missing_or_foreign_csrf_token(api, pages):
    posts, before = [route for route in GUARDED if route.startswith("POST")], api.get("audit")
    assert len(posts) >= 5
    foreign = csrf_of(browser_of(api, "ana"))
    for route in posts:
        browser = browser_of(api, "ana")
        own = csrf_of(browser)
        refusals = [
            call(browser, route, stop_id=1),
            call(browser, route, stop_id=1, csrf=foreign),
            call(browser, route, {"Sec-Fetch-Site": "cross-site"}, stop_id=1, csrf=own),
        ]
        assert [each.status_code for each in refusals] == [403] * 3, route
        assert call(browser, route, csrf=own).status_code != 403, route
    assert api.get("audit") == before


def test_every_page_has_its_policy_and_needs_nothing_from_elsewhere(support, pages):
    own = csrf_of(support)
    for name, address in pages.items():
        page = visit(support, address)
        assert page.status == 200, name
        assert page.response.headers["Content-Security-Policy"].startswith("default-src 'none'; style-src 'self';")
        assert page.response.headers["Cache-Control"] == "no-store"
        for tag, attributes in page.tags:
            assert tag not in ("script", "style") and "style" not in attributes, name
            assert re.match("/(?!/)|#", attributes.get("href") or attributes.get("src") or "#"), name
        assert all(("csrf", own) in form.fields for form in page.forms[1:] if form.method == "post"), name


def test_every_link_leads_to_a_page(support, pages):
    links = {link for address in pages.values() for link in visit(support, address).links.values()}
    # One of each shape is enough.
    for link in {re.sub(r"item-\d+", "", link): link for link in sorted(links)}.values():
        assert support.get(link.partition("#")[0] or "/").status_code == 200, link


def test_a_viewer_sees_states_and_counts_and_no_finding_note_or_button(api, pages):
    viewer = browser_of(api, "wall")
    seen = [visit(viewer, pages[name]) for name in ("stops", "hold", "manual-stop", "rules")]
    assert "Withdrawals held" in seen[1].text and "30 held" in seen[1].text and "Stopped by hand" in seen[2].text
    for page in seen:
        assert page.buttons in (["Sign out"], ["Sign out", "Search"], ["Sign out", "Filter"])
        assert not re.search(r"about to be|item-|Paused|\bana\b", page.text)
        assert all(viewer.get(link.partition("#")[0] or "/").status_code == 200 for link in page.links.values())


def test_a_producer_sees_only_its_own_rules_and_tenants(api, pages):
    producer = browser_of(api, "shop")
    home = visit(producer, "/").text
    assert "shop-products" in home and "invoices" not in home
    assert "Your order is late" in visit(producer, pages["inbox"]).text


def test_signing_in_leads_on_to_the_page_that_was_asked_for(api, pages):
    page = visit(browser_of(api), pages["hold"] + "?search=item-7")
    refused = page.press("Sign in", token="not-the-token")
    assert refused.status == 401 and "not valid" in refused.text and "not-the-token" not in refused.response.text
    page = refused.press("Sign in", token=f" {token('ana')} ")
    assert page.url == pages["hold"] + "?search=item-7"
    assert visit(page.press("Sign out").browser, "/").status == 401


def test_a_form_sent_after_the_session_has_ended_is_not_sent_again(api, pages):
    page = visit(browser_of(api, "ana"), pages["rule"])
    page.browser.cookies.clear()
    again = page.press("Stop this rule").press("Sign in", token=token("ana"))
    assert again.url == pages["rule"] and "Stop this rule" in again.buttons


@pytest.mark.parametrize("place", ["//example.com", "/\\example.com", "https://example.com", "/\t/example.com", ""])
def test_signing_in_never_leads_to_another_site(api, place):
    response = browser_of(api).get(f"/signin?token={token('ana')}&next={quote(place)}", follow_redirects=False)
    assert response.headers["Location"] == "/"


@pytest.mark.parametrize("route", ["POST /signin", "POST /signout"])
def test_another_site_cannot_sign_anyone_in_or_out(api, route):
    response = call(browser_of(api), route, {"Sec-Fetch-Site": "cross-site"}, token=token("ana"))
    assert response.status_code == 403 and "set-cookie" not in response.headers
