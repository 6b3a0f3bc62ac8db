import threading

import pytest

from holdback.client.client import Client
from holdback.connectors import registry
from holdback.connectors.sources import schedule
from holdback.connectors.sources.schedule import Schedule
from holdback.schemas.commands import RulePut
from holdback.schemas.jsontext import loads
from holdback.schemas.settings import Settings, SettingsPatch
from holdback.schemas.topics import Topic
from holdback.streams.bus import DeliveryError
from holdback.streams.embedded.runtime import running
from tests.support.connectors import supervised
from tests.support.local import eventually
from tests.support.sources import RULE, Directory, configure, serving


@pytest.fixture
def client(tmp_path):
    with running(tmp_path / "data") as runtime:
        yield Client(runtime.bus)


def connected(client, config, **settings):
    return supervised(registry.source(RULE, config, Settings(**settings)), client, stop_s=20)


def published(client, topic, kind):
    outcomes = map(loads, client.values(topic, key=RULE, follow=False))
    return [outcome for outcome in outcomes if outcome["type"] == kind]


def test_the_source_is_read_every_refresh_and_its_checks_are_answered(client):
    settings = {"refresh": "500ms", "checks": True, "reversible": False, "deletion_delay": 0}
    client.command(RulePut(rule=RULE, actor="test", settings=SettingsPatch(**settings)))
    directory = Directory(8)
    with serving(directory) as server, connected(client, configure("scim", url=server.url, group="staff"), **settings):
        eventually(lambda: published(client, Topic.RULE_OUTCOMES, "listing.accepted"))
        directory.members.remove("u4")
        [withdrawn] = eventually(lambda: published(client, Topic.RECORD_OUTCOMES, "withdrawn"))
    assert withdrawn["id"] == "u4"
    assert [seen["source"] for seen in withdrawn["observations"]] == ["listing", "listing", "check"]


def test_a_restart_reads_only_when_a_read_is_due(client, tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("id\n1\n")
    config = configure("file", tmp_path, path="a.csv")
    with connected(client, config):
        eventually(lambda: published(client, Topic.RULE_OUTCOMES, "listing.accepted"))
    verdicts, wait_s = [], Schedule.wait_s
    monkeypatch.setattr(Schedule, "wait_s", lambda *args: verdicts.append(not wait_s(*args)) or wait_s(*args))
    with connected(client, config):
        eventually(lambda: verdicts)
    assert not any(verdicts)
    verdicts.clear()
    with connected(client, configure("file", tmp_path, path="a.csv", every="1ms")):
        eventually(lambda: verdicts)
    assert verdicts[0]


def test_a_failed_read_is_logged_and_tried_again_before_the_next_refresh(client, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(schedule, "FIRST_RETRY_S", 0.05)
    with connected(client, configure("file", tmp_path, path="a.csv")):
        eventually(lambda: published(client, Topic.RULE_OUTCOMES, "listing.rejected"))
        (tmp_path / "a.csv").write_text("id\n1\n")
        eventually(lambda: published(client, Topic.RULE_OUTCOMES, "listing.accepted"))
    assert "a.csv: it cannot be read: No such file" in caplog.text


def test_a_spike_that_is_a_change_of_case_is_logged_as_one(client, tmp_path, caplog):
    text = "id\n" + "".join(f"A{n}\n" for n in range(30))
    (tmp_path / "a.csv").write_text(text)
    with connected(client, configure("file", tmp_path, path="a.csv", every="300ms")):
        eventually(lambda: published(client, Topic.RULE_OUTCOMES, "listing.accepted"))
        (tmp_path / "next").write_text(text.lower())
        (tmp_path / "next").replace(tmp_path / "a.csv")
        eventually(lambda: "30 of the 30 missing ids match new ids but for case" in caplog.text)


def test_a_stuck_server_delays_no_stop_and_its_late_answer_is_not_sent(client):
    answer = threading.Event()
    with serving(lambda _: answer.wait(60) and [{"id": 1}]) as server:
        with connected(client, configure("http", url=server.url, timeout="60s")):
            eventually(lambda: server.requests)
        answer.set()
    assert published(client, Topic.RECORDS, "listing.start") == []


def test_trouble_with_the_log_reaches_the_worker(client, tmp_path, monkeypatch):
    def refuse(*events):
        raise DeliveryError("no broker")

    monkeypatch.setattr(client, "send", refuse)
    with pytest.raises(DeliveryError), connected(client, configure("file", tmp_path, path="a.csv")) as failure:
        failure.exception(60)


def test_retries_back_off_up_to_the_interval():
    plan, now_s, waits = Schedule(200), 0, []
    for succeeded in (False, False, False, False, True, False):
        plan.note(now_s, succeeded=succeeded)
        waits.append(next(wait_s for wait_s in range(999) if not plan.wait_s(now_s + wait_s)))
        now_s += waits[-1]
    assert waits == [30, 60, 120, 200, 200, 30]


def test_a_read_in_the_future_puts_the_next_off_by_one_interval_at_most():
    (plan := Schedule(200)).note(1e9, succeeded=True)
    assert [not plan.wait_s(now_s) for now_s in (0, 199, 200)] == [False, False, True]
