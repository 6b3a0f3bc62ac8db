"""The operator commands, over HTTP against the API in this process, and as a real process on a data folder."""

import json
import os
import pty
import subprocess

import pytest
from click.testing import CliRunner
from msgspec import Raw

from holdback.admin.cli import api_client
from holdback.admin.cli.main import main
from holdback.admin.web.queries import records
from holdback.schemas.topics import Topic
from holdback.streams.runtime import Unavailable
from tests.support.api import ODD_NAMES, hold_events, notification, served, token
from tests.support.local import eventually, free_port
from tests.support.workers import HOLDBACK, environment, holdback

HOSTILE = "\x1b[2J\x9b31m\u202e[bold red]x[/bold red]\x07\r"


def counts(api, rule):
    api.runtime.drain()
    return api.get("rules", rule)["counts"]


def test_an_operator_finds_a_hold_and_releases_it(api, cli):
    api.hold("shop")
    eventually(lambda: "12 of 20 records were about to be withdrawn" in cli("hold", "list"))
    shown = cli("hold", "show", "shop")
    assert "deletion (batch night)" in shown and "holdback hold release shop --stop 2 --count 12" in shown
    assert '{"name":"Item 11"}' in cli("hold", "records", "shop", "--search", "item 11")

    assert "add --count 12" in cli("hold", "release", "shop", code=2)
    assert "refused (count_mismatch)" in cli("hold", "release", "shop", "--count", 11, code=1)
    assert cli("hold", "release", "shop", "--stop", 1, "--count", 12, "--json", code=1)["reason"] == "stale_stop"
    assert counts(api, "shop")["withdrawn"] == 0
    assert "Applied: release on shop" in cli("hold", "release", "shop", "--count", 12, "--note", "sales agreed")
    assert counts(api, "shop")["withdrawn"] == 12

    assert "released by ana" in cli("hold", "show", "shop", "--stop", 2)
    assert "has no open hold" in cli("hold", "show", "shop", code=1)
    assert "sales agreed" in cli("audit", "--rule", "shop").splitlines()[1]
    assert "reason=released" in cli("rule", "history", "shop")
    assert "Restorable until" in cli("record", "show", "shop", 3)
    cli("record", "restore", "shop", "--stop", 2)
    assert counts(api, "shop")["known"] == 20


def test_the_audit_is_filtered_and_names_every_id(api, cli):
    api.hold("audited", hold_events("audited", range(60), 40))
    cli("hold", "keep", "audited", "--ids-from", "-", caller="ben", input="\n".join(map(str, range(30))))
    assert len(cli("audit", "--rule", "audited").splitlines()) == 5
    assert cli("audit", "--rule", "audited", "--until", "2020-01-01") == "No commands.\n"
    for only in (("--actor", "ben"), ("--command", "keep", "--since", "2020-01-01")):
        (entry,) = cli("audit", "--rule", "audited", *only, "--all-ids", "--json")["entries"]
        assert entry["details"]["ids"] == list(map(str, range(30)))
    assert cli("audit", "--actor", "ben", "--all-ids").splitlines()[-30:] == list(map(str, range(30)))
    assert "since: must be a date" in cli("audit", "--since", "yesterday", code=1)


def test_rejected_input_is_filtered_and_printed_whole(api, cli):
    event = json.dumps({"type": "change", "rule": "large", "data": {"text": "x" * 200_000}})
    api.runtime.bus.append(Topic.RECORDS, [(b"large", event.encode())])
    api.runtime.drain()
    assert event in cli("rejected", "--rule", "large", "--whole")
    assert "Nothing" in cli("rejected", "--tenant", "large")


@pytest.mark.parametrize(("typed", "code", "withdrawn"), [("11", 1, 0), ("12", 0, 12)])
def test_at_a_terminal_a_release_asks_for_the_count(api, typed, code, withdrawn):
    api.hold(rule := f"asked-{typed}")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{typed}\n".encode())
    env = environment(HOLDBACK_URL=api.url, HOLDBACK_TOKEN=token("ana"))
    done = subprocess.run(
        [*HOLDBACK, "hold", "release", rule], stdin=terminal, env=env, capture_output=True, timeout=90
    )
    os.close(keyboard)
    os.close(terminal)
    assert b"12 of 20 records" in done.stderr and b"To confirm, type 12" in done.stderr
    assert (done.returncode, counts(api, rule)["withdrawn"]) == (code, withdrawn)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ids_come_from_a_file_however_it_was_saved(api, cli, tmp_path, encoding):
    api.hold(encoding)
    (tmp_path / "ids").write_bytes("0\r\n1\r\n\r\n1\r\n".encode(encoding))
    cli("hold", "release", encoding, "--ids-from", tmp_path / "ids", "--id", 2, "--count", 3)
    assert counts(api, encoding)["withdrawn"] == 3


def test_an_empty_selection_is_not_taken_for_everything(api, cli):
    api.hold("empty")
    assert "holds no ids" in cli("hold", "keep", "empty", "--ids-from", "-", input="\n", code=2)
    cli("hold", "keep", "empty", "--id", 0)
    cli("hold", "discard", "empty")
    assert counts(api, "empty")["held"] == 11
    cli("hold", "keep", "empty")
    assert counts(api, "empty")["held"] == 0


def test_a_rule_is_set_stopped_and_resumed(cli):
    assert "there is no rule 'typo'" in cli("rule", "stop", "typo", code=1)
    cli("rule", "set", "tuned", "max_fraction=0.05", "window=90m", "max_count=null", "natural_key=sku,region")
    settings = cli("rule", "show", "tuned", "--json")["settings"]
    assert [settings[name] for name in ("max_fraction", "window", "max_count", "natural_key")] == [
        0.05,
        5400,
        None,
        ["sku", "region"],
    ]
    assert "windo: is not a known field" in cli("rule", "set", "tuned", "windo=1h", code=1)
    cli("rule", "stop", "tuned", "--note", "migration")
    assert all(text in cli("rule", "show", "tuned") for text in ("tuned: stopped", "migration", "90m"))
    eventually(lambda: "tuned" in cli("rule", "list", "--state", "stopped", caller="wall"))
    cli("rule", "resume", "tuned")
    assert "no stop to resume" in cli("rule", "resume", "tuned", code=1)


def test_failures_are_retried_duplicates_merged_and_a_repair_begun(api, cli):
    cli("rule", "set", "mend", "natural_key=sku", "deletion_delay=0")
    rule, listing = {"rule": "mend"}, {"rule": "mend", "listing": "monday"}
    api.send(
        {"type": "listing.start", "watermark": "1", **listing},
        {"type": "listing.page", "records": [{"id": n, "data": {"sku": max(n, 1)}} for n in range(9)], **listing},
        {"type": "listing.end", "count": 9, "complete": True, **listing},
        {"type": "receipt", "id": 0, "seq": 1, "ok": False, "error": "no room", **rule},
        {"type": "deletion", "id": 8, "batch": "night", **rule},
    )
    assert "error: no room" in cli("record", "list", "mend", "--only", "failed")
    cli("record", "retry", "mend")
    assert "duplicate of 0" in cli("record", "list", "mend", "--only", "duplicate")
    cli("record", "merge", "mend", "--survivor", 0, "--duplicate", 1)
    assert counts(api, "mend")["failed"] == 0 and "1: merge published" in cli("record", "show", "mend", 1)
    cli("rule", "repair", "mend", "--batch", "night")
    assert "Repair" in cli("rule", "show", "mend") and "monday" in cli("rule", "listings", "mend")


def test_a_limit_spans_pages_and_a_cursor_goes_on(api, cli):
    api.send(*({"type": "change", "rule": "many", "id": f"{number:03}"} for number in range(260)))
    first = cli("record", "list", "many", "--limit", 250, "--json")
    rest = cli("record", "list", "many", "--cursor", first["next"], "--json")
    assert [each["id"] for each in first["records"] + rest["records"]] == [f"{number:03}" for number in range(260)]
    assert "--cursor=049" in cli("record", "list", "many")


def test_an_export_is_written_whole_or_not_at_all(api, cli, tmp_path):
    api.hold("export")
    cli("hold", "export", "export", "-o", tmp_path / "held.csv")
    cli("hold", "export", "export", "--stop", 9, "-o", tmp_path / "held.csv", code=1)
    assert [file.name for file in tmp_path.iterdir()] == ["held.csv"]
    assert len((tmp_path / "held.csv").read_text().splitlines()) == 13
    assert cli("hold", "export", "export") == (tmp_path / "held.csv").read_text()


def test_an_export_that_the_hold_does_not_outlast_fails_and_leaves_no_file(api, cli, tmp_path, monkeypatch, caplog):
    stop_id, page_after = api.hold("settled"), records.RecordQueries._page_after

    def settled_meanwhile(*arguments):
        api.send({"type": "keep", "rule": "settled", "actor": "bo", "stop_id": stop_id})
        return page_after(*arguments)

    monkeypatch.setattr(records, "MAX_PAGE", 5)
    monkeypatch.setattr(records.RecordQueries, "_page_after", settled_meanwhile)
    assert "broke off" in cli("hold", "export", "settled", "-o", tmp_path / "held.csv", code=3)
    assert list(tmp_path.iterdir()) == [] and "Traceback" not in caplog.text


def test_escaped_letters_are_shown_to_people_as_letters(api, cli):
    api.send({"type": "change", "rule": "letters", "id": 1, "data": Raw(rb'{"name": "caf\u00e9\u001b", "n": 1.10}')})
    assert r'{"n":1.10,"name":"café\u001b"}' in cli("record", "show", "letters", 1)


def test_an_inbox_is_read_and_a_request_explained(api, cli):
    cancellation = {"type": "cancellation", "tenant": "acme", "request_id": "late"}
    api.send(notification("acme", "n", ["u"], channels=["email"]), cancellation, notification("acme", "late", ["u"]))
    assert "u at acme: 1 unread" in cli("inbox", "show", "acme", "u", caller="shop")
    assert "Marked read" in cli("inbox", "read", "acme", "n/u", caller="shop")
    assert "email: queued" in cli("request", "show", "acme", "n")
    assert "Its cancellation arrived before it did." in cli("request", "show", "acme", "late")


def test_users_text_cannot_drive_the_terminal(api, cli):
    events = hold_events(HOSTILE, [HOSTILE, *range(19)], data=lambda _: {"text": HOSTILE})
    api.hold(HOSTILE, [event | {"batch": HOSTILE} for event in events])
    api.send(notification(HOSTILE, HOSTILE, [HOSTILE], title=HOSTILE))
    api.client.bus.append(Topic.RECORDS, [(b"r", HOSTILE.encode())])
    cli("rule", "stop", HOSTILE, "--note", HOSTILE)
    eventually(lambda: "[bold red]" in cli("hold", "list") and "[bold red]" in cli("rejected"))
    for words, names in [
        *((words, 0) for words in ("hold list", "rule list", "audit", "rejected")),
        *((words, 1) for words in ("hold show", "hold records", "rule show", "record list")),
        *((words, 2) for words in ("record show", "inbox show", "request show")),
    ]:
        text = cli(*words.split(), *[HOSTILE] * names)
        assert "[bold red]x[/bold red]" in text and text.replace("\n", "").isprintable(), words


def test_names_and_numbers_survive_the_round_trip(api, cli):
    api.send(*({"type": "change", "rule": name, "id": name, "data": Raw(b'{"n":1.10e400}')} for name in ODD_NAMES))
    for name in ODD_NAMES:
        assert cli("record", "show", name, name, "--json")["id"] == name
    env = {"HOLDBACK_URL": api.url, "HOLDBACK_TOKEN": token("ana")}
    assert '{"n":1.10e400}' in CliRunner().invoke(main, ["record", "show", ".", ".", "--json"], env=env).stdout


def test_it_waits_while_a_partition_moves_but_a_stop_does_not(api, cli, monkeypatch):
    cli("rule", "set", "moving", "min_count=1")
    query, refusals = api.runtime.query, [1, 1]

    def moving(*arguments):
        if refusals:
            raise Unavailable(f"{refusals.pop()} to go")
        return query(*arguments)

    monkeypatch.setattr(api.runtime, "query", moving)
    monkeypatch.setattr(api_client, "RETRY_AFTER_S", 0.01)
    assert cli("rule", "show", "moving").startswith("Waiting: the partition that holds the rule 'moving' is moving")
    refusals.append(1)
    assert cli("rule", "stop", "moving").startswith("Applied")


@pytest.mark.parametrize(
    ("arguments", "caller", "code", "message"),
    [
        (["audit"], "nobody", 2, "set HOLDBACK_TOKEN"),
        (["audit"], "wall", 1, "needs the role support"),
        (["audit", "--url", "localhost:1"], "ana", 2, "must begin with http"),
        (["audit", "--token", "é"], "ana", 2, "characters that no token has"),
        (["audit", "--brokers", "127.0.0.1:1"], "ana", 2, "give --url"),
        (["rule", "show", ""], "ana", 2, "must not be empty"),
        (["rule", "show", "\udcff"], "ana", 2, "not UTF-8"),
        (["rule", "set", "r", "window"], "ana", 2, "not NAME=VALUE"),
        (["record", "restore", "r"], "ana", 2, "exactly one of"),
    ],
)
def test_a_mistake_is_one_line(cli, arguments, caller, code, message):
    assert message in cli(*arguments, caller=caller, code=code)


def test_no_server_is_a_clear_error(cli):
    assert "start `holdback serve`" in cli("hold", "list", "--url", f"http://127.0.0.1:{free_port()}", code=3)


def test_it_works_on_a_data_folder_with_no_server(tmp_path):
    with served(tmp_path) as api:
        api.hold("shop")
    released = holdback("hold", "release", "shop", "--count", 12, "--data", tmp_path, "--json")
    assert (json.loads(released.stdout)["actor"], released.stderr) == ("local", "")
    (rule,) = json.loads(holdback("rule", "list", "--data", tmp_path, "--json").stdout)["rules"]
    assert (rule["state"], rule["counts"]["withdrawn"]) == ("active", 12)
