import json
import shlex
import tomllib

import openpyxl
import pytest
from click.testing import CliRunner

from holdback.admin.cli.main import main


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cli(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def table(header, row, count=60):
    return "\n".join([header, *map(row, range(count))]) + "\n"


def source(tmp_path):
    (rule,) = tomllib.loads((tmp_path / "holdback.toml").read_text())["rules"].values()
    return rule["source"]


@pytest.mark.parametrize(
    ("text", "id"),
    [
        (table("Name,Employee ID,Team", lambda n: f"n{n},E{n},t"), "employee_id"),
        (table("Row No,price,productSku", lambda n: f"{n + 1},{n}.5,P{n}"), "productsku"),
        (table("team id,mail", lambda n: f"{n % 3},m{n}@example.com"), "mail"),
        (table("note,order_id,line_no", lambda n: f"free text {n},{100 + n // 3},{n % 3}"), ["order_id", "line_no"]),
        (table("#,country,year", lambda n: f"{n},c{n % 6},{2000 + n // 6}"), ["country", "year"]),
        ("Report, March\n\n" + table("Preis;Artikel Nr;Ort", lambda n: f"{n},5;A{n};Köln"), "artikel_nr"),
        (table("domain", lambda n: f"d{n}.example"), "domain"),
        (table('"a ""quoted""\tkey"\tb', lambda n: f"k{n}\t1"), 'a_"quoted"_key'),
        (json.dumps([{"tags": [n], "paid": True, "uuid": f"u{n}"} for n in range(60)]), "uuid"),
    ],
)
def test_it_proposes_the_id_and_the_printed_command_runs(tmp_path, text, id):
    (tmp_path / "Staff list 2026-01-31.csv").write_text(text)
    result = cli("init", "Staff list 2026-01-31.csv")
    assert (result.exit_code, source(tmp_path)["id"]) == (0, id)
    run = cli(*shlex.split(result.output.splitlines()[-1].partition(": holdback ")[2]))
    assert (run.exit_code, run.output.startswith("staff_list: clean"), "60 created" in run.output) == (0, True, True)


def test_a_workbook_with_a_title_and_two_sheets(tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("People")):
        for cells in (["Staff"], [], ["Name", "Staff no"], ["a", 7], ["b", 9]):
            sheet.append(cells)
    book.save(tmp_path / "staff.xlsx")
    assert "sheet" in cli("init", "staff.xlsx").output
    assert cli("init", "staff.xlsx", "--sheet", "People").exit_code == 0
    assert (source(tmp_path)["id"], source(tmp_path)["sheet"]) == ("staff_no", "People")


def test_it_says_what_is_doubtful_about_the_id_and_wrong_with_the_rows(tmp_path):
    (tmp_path / "a.csv").write_text(table("id,name", lambda n: f"{n + 1},n"))
    assert "If it is only a row number" in cli("init", "a.csv").output
    (tmp_path / "b.csv").write_text(table("id,name", lambda n: f"x{n},n{n}") + "x1,other\n")
    (tmp_path / "sub").mkdir()
    output = cli("init", "b.csv", "--output", "sub/b.toml", "--rule", "my rule").output
    assert ("is also on row 3" in output, output.endswith("sync 'my rule' --dry-run --config sub/b.toml\n")) == (
        True,
        True,
    )
    assert tomllib.loads((tmp_path / "sub/b.toml").read_text())["rules"]["my rule"]["source"]["path"] == "../b.csv"


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("", (), "it is empty"),
        ("a,b\n", (), "has no rows"),
        ("a,b\n1,2\n1,2\n", (), "give --id"),
        ("a,b\n1,2\n", ("--id", "c"), "there is no id column"),
        (None, (), "No such file"),
    ],
)
def test_what_it_cannot_use_is_refused_and_nothing_is_written(tmp_path, text, flags, cause):
    if text is not None:
        (tmp_path / "a.csv").write_text(text)
    result = cli("init", "a.csv", *flags)
    assert (result.exit_code, cause in result.output, (tmp_path / "holdback.toml").exists()) == (2, True, False)


def test_it_never_overwrites(tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    (tmp_path / "holdback.toml").write_text("mine")
    assert (cli("init", "a.csv").exit_code, (tmp_path / "holdback.toml").read_text()) == (2, "mine")
