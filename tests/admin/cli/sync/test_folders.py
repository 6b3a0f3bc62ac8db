"""`holdback sync` on a folder that it did not leave itself."""

import shlex
import shutil
from contextlib import closing

from holdback.agents.context import Budget
from holdback.schemas.topics import Side
from holdback.streams.clock import wall_ms
from tests.support.backups import Stepped
from tests.support.cron import people
from tests.support.events import change

ALL = people(100)


def test_it_finishes_a_lane_that_a_worker_left_open(cron):
    cron.day(ALL)
    with closing(Stepped(cron.folder, 1, Budget(turn_steps=4), now_ms=wall_ms())) as worker:
        worker.close()
        worker.open(cron.data)
        worker.append({"type": "truncate", "rule": "staff"}, *(change("staff", id) for id in ("p0", "postponed")))
        worker.work(commits=1)
        assert worker.tasks[Side.RECORDS, 0].postponed == 2
    report = cron.day(ALL[:3])
    assert (report["code"], report["counts"]["held"]) == (4, 97)
    assert cron.database.live() == {*ALL, "postponed"}


def test_it_goes_on_in_a_folder_that_was_backed_up_and_loaded(cron):
    def move():
        assert cron.cli("backup", cron.folder / "backup", "--config", cron.config).exit_code == 0
        shutil.rmtree(cron.data)
        assert cron.cli("load", cron.folder / "backup", "--config", cron.config).exit_code == 0

    cron.day(ALL)
    assert [outcome["kind"] for outcome in cron.day(ALL[20:])["outcomes"]] == ["mark_spike"]
    reports = []
    for ids in (ALL[20:], [*ALL[20:], "joiner"], [*ALL[20:], "joiner"]):
        move()
        reports.append(cron.day(ids))
    assert [report["applied"] for report in reports] == [{}, {"created": 1}, {}]
    assert [(report["code"], report["counts"]["held"]) for report in reports] == [(5, 0), (4, 20), (4, 20)]
    assert "mark_spike" not in [outcome.get("kind") for report in reports for outcome in report["outcomes"]]
    assert cron.cli(*shlex.split(reports[-1]["commands"]["release"])[1:]).exit_code == 0
    move()
    assert cron.sync()["applied"] == {"withdrawn": 20}
    assert cron.database.live() == {*ALL[20:], "joiner"}
