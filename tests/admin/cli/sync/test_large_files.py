"""A large file is read by a second process, and a first load is applied while the ledger decides."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from holdback.admin.cli.sync import job, reader
from holdback.streams.embedded.runtime import EmbeddedRuntime
from tests.support.cron import FILE_SOURCE, Cron, people
from tests.support.local import eventually
from tests.support.workers import HOLDBACK, environment


@pytest.mark.parametrize(("rows", "code"), [(people(2100), 0), (["a", "", "b,c", "d"], 1)])
def test_the_second_process_gives_the_same_report_and_table(tmp_path, monkeypatch, rows, code):
    results = []
    for name, large_bytes in (("one", 10**9), ("two", 0)):
        monkeypatch.setattr(reader, "_LARGE_FILE_BYTES", large_bytes)
        (tmp_path / name).mkdir()
        cron = Cron(tmp_path / name, monkeypatch)
        cron.export(rows)
        done = cron.text()
        results.append((done.exit_code, done.output.replace(str(cron.folder), ""), cron.database.live()))
    assert results[0] == results[1]
    assert results[1][0] == code


def test_an_invalid_event_is_refused_in_the_same_words(cron, monkeypatch):
    cron.configure(source=f'{FILE_SOURCE}\npredicate = "{"é" * 1000}"')
    cron.export(people(3))
    alone = cron.text()
    monkeypatch.setattr(reader, "_LARGE_FILE_BYTES", 0)
    assert (cron.text().output, "predicate" in alone.output) == (alone.output, True)


def test_a_reader_that_dies_fails_the_run(cron, monkeypatch):
    cron.day(people(3))
    monkeypatch.setattr(reader, "_LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(reader, "_READER", (sys.executable, "-c", "raise SystemExit(7)"))
    report = cron.day(people(1))
    assert (report["code"], report["counts"]["marked"]) == (1, 0)
    assert report["problems"][0].endswith("staff.csv: the process that read it ended early, with status 7")


def test_only_a_first_load_is_applied_while_the_ledger_decides(cron, monkeypatch):
    """Each wait for the ledger first times out, as it does with a large export."""
    drain, read_source, answer_checks, waits, seen = (
        EmbeddedRuntime.drain,
        job.Sync._read_source,
        job.Sync._answer_checks,
        [],
        [],
    )

    def slow_drain(runtime, timeout_s):
        drain(runtime)
        if waits:
            raise waits.pop()

    monkeypatch.setattr(EmbeddedRuntime, "drain", slow_drain)
    monkeypatch.setattr(job.Sync, "_read_source", lambda sync: (read_source(sync), waits.append(TimeoutError())))
    monkeypatch.setattr(
        job.Sync, "_answer_checks", lambda sync: (seen.append(len(cron.database.live())), answer_checks(sync))
    )
    reports = [cron.day(people(count)) for count in (5, 8)]
    assert seen == [5, 5]
    assert [(each["code"], each["applied"]) for each in reports] == [(0, {"created": 5}), (0, {"created": 3})]


# `python -m` ends by the signal itself if Ctrl-C came during an `exec`, as in an import. A shell shows both as 130.
@pytest.mark.parametrize(
    ("stop", "codes"), [(signal.SIGINT, {130, -2}), (signal.SIGTERM, {-15}), (signal.SIGKILL, {-9})]
)
def test_a_run_that_is_stopped_leaves_no_reader_behind(cron, stop, codes):
    cron.export(people(200_000))
    command = [*HOLDBACK, "sync", "staff", "--config", cron.config]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment()) as process:
        eventually(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text)
        time.sleep(0.5)
        process.send_signal(stop)
        # The reader holds the same pipe, so this returns only once both have ended.
        assert process.communicate(timeout=30)[1] == b""
    assert process.returncode in codes


def test_what_the_second_process_prints_is_not_taken_for_its_answer(cron, monkeypatch):
    *python, program = reader._READER
    monkeypatch.setattr(reader, "_LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(reader, "_READER", (*python, f"print('hello from sitecustomize'); {program}"))
    assert cron.day(people(3))["applied"] == {"created": 3}


def test_the_second_process_finds_its_modules_where_the_first_does(cron, monkeypatch, tmp_path):
    """As after `pip install --target`, or where a launcher has set `sys.path`."""
    *python, program = reader._READER
    (tmp_path / "only_on_this_path.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(reader, "_LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(reader, "_READER", (*python, f"import only_on_this_path; {program}"))
    assert cron.day(people(3))["applied"] == {"created": 3}


def test_a_reader_that_is_killed_after_a_page_marks_nothing_and_the_next_run_is_clean(cron, monkeypatch):
    cron.day(people(30))
    *python, program = reader._READER
    dying = (
        f"import itertools, os, {reader.__name__} as reader; whole, reader._GATHER_S = reader._read, 0; "
        "from holdback.connectors.sources import reading; reading.PAGE_ENTRIES = 10; "
        "reader._read = lambda *given: "
        "itertools.chain(itertools.islice(whole(*given), 2), map(os.kill, [os.getpid()], [9]))"
    )
    with monkeypatch.context() as patch:
        patch.setattr(reader, "_LARGE_FILE_BYTES", 0)
        patch.setattr(reader, "_READER", (*python, f"{dying}; {program}"))
        report = cron.day(people(30))
    assert (report["code"], report["counts"]["marked"], report["read"]["complete"]) == (1, 0, False)
    assert 10 <= report["read"]["count"] < 30
    assert report["problems"][0].endswith("ended early, with status -9")
    assert (cron.day(people(30))["code"], len(cron.database.live())) == (0, 30)
