"""Planned and urgent work on a data folder, judged by the table."""

import pytest

from tests.support.cron import SQLITE_TARGET, people

ALL = people(100)


def operate(cron, *arguments):
    result = cron.cli(*arguments, "--data", cron.data)
    assert result.exit_code == 0, result.output
    return result.output


def test_a_revoked_person_does_not_return_with_the_next_export(cron):
    cron.day(ALL)
    assert "1 id was blocked" in operate(cron, "record", "withdraw", "staff", "--id", "p7", "--block")
    assert (cron.day(ALL)["code"], cron.database.live()) == (0, set(ALL) - {"p7"})
    operate(cron, "record", "restore", "staff", "--id", "p7")
    assert (cron.day(ALL)["code"], cron.database.live()) == (0, set(ALL))


def test_an_erased_row_leaves_a_table_that_keeps_purged_ones(cron):
    cron.day(ALL)
    assert "A dry run" in operate(cron, "record", "withdraw", "staff", "--id", "p7", "--erase", "--dry-run")
    operate(cron, "record", "withdraw", "staff", "--id", "p7", "--erase", "--block")
    report = cron.day(ALL)
    assert (report["code"], report["warnings"]) == (0, [])
    assert cron.database.run("SELECT count(*), sum(id = 'p7') FROM staff") == [(99, 0)]


@pytest.mark.parametrize(("does", "error"), [("ABORT, 'under legal hold'", "legal hold"), ("IGNORE", "kept the row")])
def test_no_run_is_clean_until_the_table_has_taken_an_erasure(cron, does, error):
    cron.day(ALL)
    cron.database.run(f"CREATE TRIGGER kept BEFORE DELETE ON staff BEGIN SELECT raise({does}); END")
    operate(cron, "record", "withdraw", "staff", "--id", "p7", "--erase", "--block")
    for _ in range(2):
        report = cron.day(ALL)
        assert report["code"] == 1 and error in report["failures"]["p7"]
    assert "erased, but the target still has it" in operate(cron, "record", "show", "staff", "p7")
    cron.database.run("DROP TRIGGER kept")
    assert cron.day(ALL)["code"] == 0
    assert cron.database.run("SELECT count(*), sum(id = 'p7') FROM staff") == [(99, 0)]


def test_an_erasure_takes_a_row_that_was_made_live_by_hand(cron):
    cron.day(ALL)
    operate(cron, "record", "withdraw", "staff", "--id", "p7", "--block")
    cron.sync()
    cron.database.run("UPDATE staff SET deleted_at = NULL")
    operate(cron, "record", "withdraw", "staff", "--id", "p7", "--erase")
    assert (cron.sync()["code"], cron.database.run("SELECT sum(id = 'p7') FROM staff")) == (0, [(0,)])


def test_an_announced_clear_out_goes_through_with_no_hold(cron):
    cron.day(ALL)
    operate(cron, "rule", "expect", "staff", "--count", 40, "--within", "5d")
    assert "Announced clear-out" in operate(cron, "rule", "show", "staff")
    cron.export(ALL[40:])
    assert "is held" not in cron.text().output
    assert [cron.day(ALL[40:])["stops"] for _ in range(3)] == [[]] * 3
    assert cron.database.live() == set(ALL[40:])


@pytest.mark.parametrize("flags", [(), ("--count", 1), ("--call-off", "--count", 1)])
def test_an_announcement_needs_a_count_and_an_end(cron, flags):
    cron.day(ALL)
    assert cron.cli("rule", "expect", "staff", *flags, "--data", cron.data).exit_code == 2


def test_a_run_that_observes_says_what_would_have_been_held(cron):
    cron.configure('deletion_delay = 0\nmode = "observe"')
    cron.day(ALL)
    cron.export(ALL[40:])
    assert "is held" not in cron.text().output
    cron.day(ALL[40:])
    cron.pass_days(1.01)
    result = cron.text()
    assert (result.exit_code, "40 of 100 records were about to be withdrawn" in result.output) == (5, True)
    assert cron.database.live() == set(ALL[40:])
    assert "40 of 100 records" in operate(cron, "rule", "history", "staff")


def test_a_wiped_column_keeps_its_values_through_a_rebuild_until_it_is_released(cron):
    cron.database.run("CREATE TABLE staff (id text PRIMARY KEY, mail text, deleted_at text)")
    cron.configure(
        'deletion_delay = 0\nguard_fields = ["Mail"]', target=f'{SQLITE_TARGET}\ncolumns = {{mail = "mail"}}'
    )
    for value in ("{}@example.com", ""):
        cron.pass_days(1)
        cron.export(ALL, "id,mail", value)
        result = cron.text()
    assert (result.exit_code, "Blank them" in result.output) == (4, True)
    assert "Blank them" in operate(cron, "hold", "show", "staff")
    assert "as the ledger says" in cron.cli("target", "rebuild", "staff", "--config", cron.config).output
    with_mail = "SELECT count(*) FROM staff WHERE mail LIKE '%@%'"
    assert cron.database.run(with_mail) == [(100,)]
    operate(cron, "hold", "release", "staff", "--stop", 1, "--count", 100)
    assert (cron.sync()["code"], cron.database.run(with_mail)) == (0, [(0,)])


def test_a_misspelt_guard_is_named_by_every_run_until_it_is_mended(cron):
    cron.configure('guard_fields = ["nmae"]')
    (warning,) = cron.day(ALL)["warnings"]
    assert "'nmae'" in warning and warning in cron.text().output and warning in operate(cron, "rule", "show", "staff")
    cron.configure('guard_fields = ["Name"]')
    assert cron.sync()["warnings"] == []
