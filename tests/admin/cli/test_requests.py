"""`holdback request`, and the routes under it."""

import os
import pty
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from holdback.admin.web.notice_wording import channel_lines
from holdback.admin.web.paths import path
from holdback.agents.notices.views import fates
from holdback.agents.notices.views.models import RequestRecipients
from holdback.schemas.notice_events import Cancellation, Notification
from holdback.schemas.rejections import InputError
from tests.support.api import ODD_NAMES, bearer, notification, token
from tests.support.workers import HOLDBACK, environment


def unread(api, tenant, *recipients):
    return [api.get("tenants", tenant, "inboxes", recipient)["unread"] for recipient in recipients]


def audited(api, tenant):
    return [
        (one["actor"], one["action"], one["note"], one["details"]) for one in api.get("audit", tenant=tenant)["entries"]
    ]


def test_cancel_takes_a_request_back_once_and_is_audited(api, cli):
    api.send(notification("a", "r", ["ann", "bob"], channels=["email"]))
    assert "from 1 recipient" in cli("request", "cancel", "a", "r", "--recipient", "ann", "--note", "Lost access")
    assert "Already taken back" in cli("request", "cancel", "a", "r", "--recipient", "ann")
    assert unread(api, "a", "ann", "bob") == [0, 1]
    assert "1 waiting, 1 stopped" in cli("request", "show", "a", "r")
    assert "Stopped because it was taken back" in cli("request", "list", "a", "ann")
    assert [cli("request", "cancel", "a", "r", "--json")["status"] for _ in "12"] == ["done", "nothing_left"]
    assert unread(api, "a", "bob") == [0]
    assert audited(api, "a") == [
        ("ana", "take_back", None, {"request_id": "r"}),
        ("ana", "take_back", "Lost access", {"request_id": "r", "recipients": ["ann"]}),
    ]


def test_totals_are_the_same_when_counted_a_few_deliveries_at_a_time(api, monkeypatch):
    people = [f"u/{number}" for number in range(11)]
    api.send(notification("parts", "first", people[:2], fold_key="f"))
    api.send(notification("parts", "r", people, channels=["a", "b"], fold_key="f"))
    api.send(Cancellation(tenant="parts", request_id="r", recipients=people[7:9]))
    address, sizes, count = ("tenants", "parts", "requests", "r"), [], fates.Fates.delivery_totals

    def totals():
        bodies = [{"dry_run": True, "recipients": chosen} for chosen in (None, people[:9])]
        plans = [api.http.post(path("v1", *address, "cancel"), json=body).json() for body in bodies]
        return [answer["totals"] for answer in (api.get(*address, "recipients"), *plans)]

    def noting_its_size(*arguments):
        sizes.append(sum((part := count(*arguments)).deliveries.values()))
        return part

    whole = totals()
    counts = [(one["deliveries"]["waiting"], one["deliveries"]["stopped"]) for one in whole]
    assert counts == [(14, 4), (14, 0), (10, 0)]
    monkeypatch.setattr(fates, "MAX_COUNTED", 4)
    monkeypatch.setattr(fates.Fates, "delivery_totals", noting_its_size)
    assert totals() == whole and max(sizes) == 4 and "uncounted" not in whole[0]


def test_a_send_that_is_overdue_says_what_it_waits_for(api):
    api.send(notification("late", "r", ["ann"], channels=["email"], send_after="1h"))
    page = RequestRecipients.model_validate(api.get("tenants", "late", "requests", "r", "recipients"), strict=False)
    channel = page.recipients[0].channels[0]
    overdue = page.request.model_copy(update={"send_at": page.request.arrived_at})
    assert ["outbox" in channel_lines(channel, view)[0].text for view in (page.request, overdue)] == [False, True]


def test_on_a_terminal_it_says_what_would_happen_and_asks(api):
    api.send(notification("b", "r", ["ann"], delay="1h"))
    typist, terminal = pty.openpty()
    os.write(typist, b"n\n")
    env = environment(HOLDBACK_URL=api.url, HOLDBACK_TOKEN=token("ana"))
    done = subprocess.run(
        [*HOLDBACK, "request", "cancel", "b", "r"], stdin=terminal, env=env, capture_output=True, timeout=60
    )
    os.close(typist)
    os.close(terminal)
    assert done.returncode != 0 and b"1 recipient who has not seen it never will" in done.stderr
    assert api.get("tenants", "b", "requests", "r")["state"] == "accepted"


@pytest.mark.parametrize(
    ("request_id", "body", "caller", "status", "message"),
    [
        ("open", {}, "shop", 403, "needs the role support"),
        ("open", {"recipient": "ann"}, "ana", 400, "recipient: is not a known field"),
        ("open", {"recipients": []}, "ana", 400, "recipients:"),
        ("open", {"recipients": ["ann", "anne"]}, "ana", 400, "does not name 'anne'"),
        ("open", {"recipients": list(range(10_000))}, "ana", 413, "choose fewer"),
        ("retired", {}, "ana", 409, "its definition was retired"),
        ("nope", {}, "ana", 404, "has no request 'nope'"),
    ],
)
def test_what_is_refused_takes_nothing_back(api, request_id, body, caller, status, message):
    api.send(notification("acme", "open", ["ann"]), notification("acme", "retired", ["ann"], definition="old"))
    api.send({"type": "retire", "tenant": "acme", "definition": "old"})
    address = path("v1", "tenants", "acme", "requests", request_id, "cancel")
    response = api.http.post(address, json=body, headers=bearer(caller))
    assert response.status_code == status and message in response.json()["message"]
    assert (unread(api, "acme", "ann"), audited(api, "acme")) == ([2], [])


def test_marking_read_is_audited_for_support_but_not_for_an_application(api, cli):
    api.send(notification("acme", "n", ["u", "v"]))
    cli("inbox", "read", "acme", "n/u", caller="shop")
    cli("inbox", "read", "acme", "n/v")
    assert audited(api, "acme") == [("ana", "mark_read", None, {"notice_id": "n/v", "recipient": "v"})]


def test_a_producer_sees_only_its_own_tenants_lists(api):
    api.get("tenants", "a", "recipients", "ann", "requests", caller="shop", status=403)
    api.get("tenants", "a", "requests", "r", "recipients", caller="shop", status=403)


def test_odd_names_are_listed_and_taken_back(api, cli):
    for name in ODD_NAMES:
        api.send(notification(name, name, [name, "other"]))
        cli("request", "cancel", name, name, "--recipient", name)
        (listed,) = cli("request", "list", name, name, "--json")["requests"]
        assert (listed["request"]["request_id"], listed["taken_back"]["cause"]) == (name, "recipients")


def test_show_pages_through_recipients_who_were_not_told(api, cli):
    api.send(Cancellation(tenant="c", request_id="r", recipients=list(range(100, 130))))
    api.send(notification("c", "r", list(range(100, 350))))
    first = cli("request", "show", "c", "r", "--limit", "210", "--json")
    rest = cli("request", "show", "c", "r", "--cursor", first["next"], "--json")
    listed = first["by_recipient"]["recipients"] + rest["by_recipient"]["recipients"]
    assert [int(one["recipient"]) for one in listed] == list(range(100, 350)) and rest["next"] is None
    assert [int(one["recipient"]) for one in first["notices"] + rest["notices"]] == list(range(130, 350))


def test_the_clients_models_carry_the_times_and_recipients(api):
    due = datetime.now(UTC).replace(microsecond=0) + timedelta(days=300)
    fields = {"tenant": "d", "request_id": "r", "definition": "d", "recipients": ["ann", "bob"], "title": "t"}
    api.send(
        Notification(**fields, send_at=due, unless_read=True),
        Cancellation(tenant="d", request_id="r", recipients=["ann"]),
    )
    found = api.get("tenants", "d", "requests", "r")
    assert (datetime.fromisoformat(found["dispatch_at"]), found["unless_read"], found["removed"]) == (due, True, 1)
    with pytest.raises(InputError, match="send_at: is more than a year ahead"):
        api.client.send(Notification(**fields, send_at=due + timedelta(days=100)))
