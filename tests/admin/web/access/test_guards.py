from typing import Annotated

import pytest
from fastapi import FastAPI, Form, Request, Response
from fastapi.testclient import TestClient

from holdback.admin.web.access import Access
from holdback.admin.web.access.guards import Support, csrf_token, end_session, start_session
from holdback.admin.web.api.errors import handle_errors
from tests.support.api import bearer, token, tokens

app = FastAPI()
app.state.access = Access(tokens())
handle_errors(app)


@app.get("/in")
def sign_in(request: Request, response: Response, token: str):
    start_session(request, response, token)


@app.get("/out")
def sign_out(response: Response):
    end_session(response)


@app.get("/form")
def form(request: Request, caller: Support):
    return csrf_token(request)


@app.post("/act")
def act(caller: Support, note: Annotated[str, Form()] = ""):
    return [caller.name, note]


def signed_in(name="ana"):
    browser = TestClient(app)
    browser.get("/in", params={"token": token(name)}).raise_for_status()
    return browser


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_cookie_is_kept_from_scripts_and_other_sites(scheme):
    response = TestClient(app).get("/in", params={"token": token("ana")}, headers={"X-Forwarded-Proto": scheme})
    cookie = response.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and ("Secure" in cookie) == (scheme == "https")


def test_a_session_acts_only_with_its_own_csrf_token():
    browser = signed_in()
    own, other = browser.get("/form").json(), signed_in().get("/form").json()
    assert browser.post("/act", data={"csrf": own, "note": "hi"}).json() == ["ana", "hi"]
    assert browser.post("/act", headers={"X-CSRF-Token": own}).status_code == 200
    for fields in ({}, {"csrf": ""}, {"csrf": other}):
        assert browser.post("/act", data=fields).status_code == 403
    for site in ("cross-site", "same-site"):
        assert browser.post("/act", data={"csrf": own}, headers={"Sec-Fetch-Site": site}).status_code == 403


def test_a_session_has_its_tokens_role_and_ends_on_signing_out():
    assert signed_in("wall").get("/form").status_code == 403
    browser = signed_in()
    browser.get("/out")
    assert browser.get("/form").status_code == 401


def test_a_wrong_token_starts_no_session_and_is_not_saved_by_one():
    response = TestClient(app).get("/in", params={"token": "wrong"})
    assert response.status_code == 401 and "set-cookie" not in response.headers
    assert signed_in().get("/form", headers=bearer("nobody")).status_code == 401
