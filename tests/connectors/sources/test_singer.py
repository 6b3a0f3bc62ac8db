import json
import os
import threading

import pytest

from holdback.connectors.sources.errors import SourceError
from holdback.streams.driver import Driver
from tests.support.sources import Read, read, source

SCHEMA = {"type": "SCHEMA", "stream": "people", "schema": {}, "key_properties": ["key"]}
ACTIVATE = {"type": "ACTIVATE_VERSION", "stream": "people", "version": 1}
GONE = {"_sdc_deleted_at": "2025-03-03T06:00:00Z"}


def record(key, stream="people", **fields):
    return {"type": "RECORD", "stream": stream, "record": {"key": key, **fields}}


@pytest.fixture
def tap(tmp_path):
    """The options of a tap that prints some messages, and then runs the rest of its script."""

    def make(*messages, then="", arguments=()):
        lines = (each if isinstance(each, str) else json.dumps(each) for each in messages)
        (tmp_path / "output").write_text("".join(f"{line}\n" for line in lines))
        (tmp_path / "tap").write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > arguments\ncat output\n{then}\n')
        (tmp_path / "tap").chmod(0o755)
        return {"folder": tmp_path, "command": ["./tap", *arguments], "stream": "people"}

    return make


def test_a_clean_exit_ends_the_listing_and_activate_version_does_not(tap):
    messages = [ACTIVATE, SCHEMA, record(1, _sdc_extracted_at="now"), record(9, "teams"), ACTIVATE, record(2)]
    result = read("singer", **tap(*messages))
    assert (result.complete, result.records) == (True, {"1": {"key": 1}, "2": {"key": 2}})
    failed = read("singer", **tap(*messages, ACTIVATE, then="echo INFO >&2; echo CRITICAL token expired >&2; exit 3"))
    assert failed.problem == "tap: it exited with status 3: 'CRITICAL token expired'"
    assert failed.ids == ["1", "2"]


@pytest.mark.parametrize(
    ("messages", "then", "cause"),
    [
        ([SCHEMA, record(1)], "kill -9 $$", "was ended by signal 9"),
        ([SCHEMA, record(1)], """printf '{"type": "REC'""", "line 3: it is not JSON"),
        (["Starting up", SCHEMA], "", "line 1: it is not JSON"),
        ([record(1, "teams")], "", "no stream 'people'; its streams are 'teams'"),
        ([SCHEMA, {"type": "BATCH", "stream": "people"}], "", "BATCH messages are not read"),
    ],
)
def test_a_run_that_may_have_missed_something_is_not_complete(tap, messages, then, cause):
    assert cause in read("singer", **tap(*messages, then=then)).problem


def test_a_banner_or_a_nan_costs_no_record(tap):
    result = read("singer", **tap("Starting up", SCHEMA, record(1, score=float("nan"))))
    assert result.records == {"1": {"key": 1, "score": None}}


def timer(stream, status):
    point = {"type": "timer", "metric": "sync_duration", "value": 0.1, "tags": {"stream": stream, "status": status}}
    return f"INFO | singer_sdk.metrics | METRIC: {json.dumps(point)}"


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("INFO | tap-people | Gracefully shutting down...", "it was told to shut down"),
        ('{"level": "info", "message": "Gracefully shutting down..."}', "it was told to shut down"),
        (timer("people", "failed"), "the stream's sync failed"),
        (timer("people", "succeeded") + "\n" + timer("teams", "failed"), ""),
    ],
)
def test_a_tap_that_logs_an_early_end_is_not_complete_although_it_exits_with_0(tap, tmp_path, log, cause):
    (tmp_path / "log").write_text(f"{log}\n" + "INFO closing\n" * 30_000)
    options = tap(SCHEMA, record(1), {"type": "STATE", "value": {}}, then="cat log >&2")
    result = read("singer", **options)
    assert (result.ids, result.complete, cause in result.problem) == (["1"], not cause, True)
    read("singer", **options, state="state.json").reading.acknowledge()
    assert (tmp_path / "state.json").exists() == (not cause)


def test_an_inherited_log_level_cannot_hide_a_shutdown(tap, monkeypatch):
    monkeypatch.setenv("TAP_PEOPLE_LOGLEVEL", "error")
    script = '[ "$TAP_PEOPLE_LOGLEVEL" != INFO ] || echo Gracefully shutting down... >&2'
    assert "told to shut down" in read("singer", **tap(SCHEMA, then=script)).problem


def test_deleted_at_is_a_deletion_and_a_records_last_word_stands(tap):
    history = [record(1, n=1), record(2), record(3, **GONE), record(1, n=2), record(2, **GONE), record(3, n=3)]
    result = read("singer", **tap(SCHEMA, *history, record(4, _sdc_deleted_at=None)))
    with Driver() as driver:
        outcomes = driver.send({"type": "tick", "at": result.events[0]["as_of"]}, *result.events)
        outcomes += driver.advance("2m")
    assert "listing.accepted" in [outcome["type"] for outcome in outcomes]
    last = {outcome["id"]: outcome for outcome in outcomes if "id" in outcome}
    assert (last["1"]["data"]["n"], last["2"]["type"], last["3"]["data"]["n"]) == (2, "withdrawn", 3)
    assert (last["2"]["batch"], last["4"]["type"]) == (result.summary.listing, "created")


def test_a_stream_with_a_bookmark_proves_no_absence_unless_it_is_said_to_be_whole(tap):
    options = tap(SCHEMA | {"bookmark_properties": ["updated"]}, record(1), record(2, **GONE), record(3, on=False))
    assert read("singer", **options, deleted_when={"on": False}).types == ["change", "deletion", "deletion"]
    assert read("singer", **options, incremental=False).ids == ["1", "3"]


def test_a_deletion_needs_no_version_and_a_whole_stream_can_leave_it_to_absence(tap):
    options = tap(SCHEMA, record(1, v=1), record(2, **GONE)) | {"version": "v"}
    assert read("singer", **options).types == ["listing.start", "listing.page", "deletion", "listing.end"]
    result = read("singer", **options, deleted_when={"_sdc_deleted_at": "*"})
    assert (result.complete, result.ids, "deletion" in result.types) == (True, ["1"], False)


def test_state_is_saved_only_once_a_clean_run_is_acknowledged(tap, tmp_path):
    state, messages = tmp_path / "kept" / "state.json", [SCHEMA, record(1), {"type": "STATE", "value": {"at": 1}}]
    read("singer", **tap(*messages, then="exit 1"), state=state).reading.acknowledge()
    result = read("singer", **tap(*messages), state=state)
    assert (result.types, state.exists()) == (["change"], False)
    result.reading.acknowledge()
    assert json.loads(state.read_text()) == {"at": 1}
    read("singer", **tap(*messages), state=state)
    assert (tmp_path / "arguments").read_text().split() == ["--state", str(state)]
    with pytest.raises(SourceError, match="state cannot be saved"):
        read("singer", **tap(*messages), state="tap/state.json").reading.acknowledge()


def test_no_shell_reads_the_arguments_and_their_secrets_stay_out_of_messages(tap, tmp_path, monkeypatch):
    monkeypatch.setenv("TAP_KEY", "s3cret")
    result = read("singer", **tap(SCHEMA, then='echo "bad $2" >&2; exit 1', arguments=["$(id); *", "--key=${TAP_KEY}"]))
    assert (tmp_path / "arguments").read_text() == "$(id); *\n--key=s3cret\n"
    assert result.problem.endswith("'bad --key=***'")


def test_a_silent_tap_is_ended(tap, tmp_path):
    assert "no output for 0.3 s" in read("singer", **tap(SCHEMA, then="sleep 60"), timeout="300ms").problem
    assert "cannot be started: No such file" in read("singer", tmp_path, command=["./none"], stream="s").problem


def test_a_stop_ends_the_tap(tap, tmp_path):
    options, stopping = tap(then=f"echo $$ > pid; echo '{json.dumps(SCHEMA)}'; exec sleep 60"), threading.Event()
    reading = source("singer", **options).read(stopping=stopping)
    for _ in reading:
        stopping.set()
    assert reading.summary.problems == ["tap: the read was stopped"]
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
    assert not Read(source("singer", **options).read(stopping=stopping)).complete
