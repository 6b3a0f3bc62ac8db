"""Every route that a worker publishes, enumerated from its OpenAPI document so that a new one cannot be forgotten."""

import re

import httpx
import jsonschema
import pytest

from holdback.schemas.catalog import MODELS
from holdback.schemas.topics import Topic
from tests.support.api import bearer, notification, token, tokens_toml
from tests.support.local import eventually
from tests.support.workers import serving

OPEN = {"GET /healthz", "GET /readyz"}
# Whatever is not named here is for support alone. For a producer, the paths name a rule and a tenant that are not its.
LISTS = {"GET /v1/rules", "GET /v1/stops", "GET /v1/topics/{topic}", "GET /v1/unknown-fields"}
ALLOWED = {
    "wall": LISTS | {"GET /v1/rules/{rule}", "GET /v1/rules/{rule}/listings", "GET /metrics"},
    "shop": LISTS,
}
VALUES = {"stop_id": "1", "topic": "rule-outcomes"}


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("workers")) as start:
        made = start(config=tokens_toml(), token=token("ana"))
        with httpx.Client(base_url=made.url, trust_env=False, timeout=60) as http:
            yield http


@pytest.fixture(scope="module")
def document(worker):
    return worker.get("/openapi.json").json()


def operations(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            if (name := f"{method.upper()} {path}") not in OPEN:
                yield name, operation


def call(worker, name, headers):
    method, path = name.split()
    path = re.sub(r"\{(\w+)\}", lambda match: VALUES.get(match[1], "other"), path)
    body = {"type": "change", "rule": "other", "id": 1} if path == "/v1/events" else None
    return worker.request(method, path, headers=headers, json=body)


@pytest.mark.parametrize(
    "headers", [{}, bearer("nobody"), {"Authorization": token("ana")}, {"Cookie": f"holdback_session={token('ana')}"}]
)
def test_every_route_refuses_a_missing_or_wrong_token(worker, document, headers):
    answers = {name: call(worker, name, headers) for name, _ in operations(document)}
    assert len(answers) > 25
    for name, response in answers.items():
        assert (response.status_code, response.json()["reason"]) == (401, "unauthenticated"), name
        assert response.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize("caller", ALLOWED)
def test_every_route_refuses_an_under_scoped_token(worker, document, caller):
    statuses = {name: call(worker, name, bearer(caller)).status_code for name, _ in operations(document)}
    assert {name for name, status in statuses.items() if status != 403} == ALLOWED[caller]
    assert worker.get("/v1/audit", headers=bearer("ana")).json()["entries"] == []


def test_the_route_between_workers_takes_no_token(worker):
    assert worker.post("/v1/peer/query", json={"ask": "rule", "key": "r"}, headers=bearer("ana")).status_code == 401


def test_every_route_declares_its_guard_and_one_error_shape(document):
    for name, operation in operations(document):
        assert operation["security"] == [{"token": []}], name
        for status, response in operation["responses"].items():
            if not status.startswith("2"):
                assert response["content"]["application/json"]["schema"]["$ref"].endswith("/ErrorBody"), name


def test_every_command_has_a_route_whose_body_has_no_actor(document):
    for action in MODELS[Topic.COMMANDS]:
        body = document["paths"][f"/v1/rules/{{rule}}/commands/{action}"]["post"]["requestBody"]
        schema = body["content"]["application/json"]["schema"]
        assert "command_id" in schema["properties"] and "actor" not in schema["properties"]
        assert "$ref" not in str(schema)


def test_answers_match_their_schemas(worker, document):
    events = [
        {"type": "change", "rule": "r", "id": 1, "data": {"n": 1.5}},
        notification("t", "n", ["u"], data={"n": 1}),
    ]
    worker.post("/v1/events", json=events, headers=bearer("ana")).raise_for_status()
    values = {"rule": "r", "id": "1", "tenant": "t", "recipient": "u", "request_id": "n", "stop_id": "1", "ref": "0-0"}

    def fetched(path):
        response = worker.get(path.format(**values), headers=bearer("ana"))
        return response.status_code == 200 and response

    eventually(lambda: fetched("/v1/rules/{rule}") and fetched("/v1/tenants/{tenant}/requests/{request_id}"))
    worker.post("/v1/rules/r/commands/stop", headers=bearer("ana")).raise_for_status()
    checked = 0
    for name, operation in operations(document):
        method, path = name.split()
        if (
            method == "GET"
            and {"rules", "records", "audit", "notices"} & set(operation.get("tags", ()))
            and fetched(path)
        ):
            schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
            jsonschema.validate(fetched(path).json(), schema | {"components": document["components"]})
            checked += 1
    assert checked >= 12
