import io
import random
import sys
import zipfile
from datetime import date, datetime

import openpyxl
import pytest

from holdback.connectors.sources import excel
from holdback.connectors.sources import workbook as limits
from tests.support.sources import read_bytes


def workbook(**sheets):
    """A cell is a value, or a value with its number format. A sheet named `hidden` is."""
    xlsx = openpyxl.Workbook()
    xlsx.remove(xlsx.active)
    for title, rows in sheets.items():
        sheet = xlsx.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row, cells in enumerate(rows, 1):
            for column, cell in enumerate(cells, 1):
                value, number_format = cell if isinstance(cell, tuple) else (cell, None)
                written = sheet.cell(row, column, value)
                written.number_format = number_format or written.number_format
    xlsx.save(file := io.BytesIO())
    return file.getvalue()


def edited(content, edit):
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(old.read(name)) if name.endswith("sheet1.xml") else old.read(name))
    return file.getvalue()


PEOPLE = [["id", "name"], [1, "Al"], [2, "Bo"], [3, "Cy"]]


def test_a_workbook_gives_the_records_of_its_csv(tmp_path):
    rows = [["Staff list"], [], [None, " ID", "Full Name"], [None, (7, "000"), "José"], [], [None, "008"]]
    from_csv = read_bytes(tmp_path, "id,full_name\n007,José\n008,\n").records
    result = read_bytes(tmp_path, workbook(Notes=[["Read me"]], Staff=rows, hidden=PEOPLE), "people.xlsx")
    assert (result.problem, result.records) == ("", from_csv)


def test_cells_become_the_text_that_they_hold(tmp_path):
    cells = {
        "00042": (42, "00000"),
        "1234567": (1234567, "00000"),
        "012-34-5678": (12345678, "000\\-00\\-0000"),
        "E-007": (7, '"E-"000'),
        "123456789012345": 123456789012345,
        "100000000000000000000": 1e20,
        "0.0000001": 1e-7,
        "0.123456789012345": (0.123456789012345, "0.00"),
        "12.50": (12.5, "0.00"),
        "1000000000000000000000000000000.00": (1e30, "0.00"),
        "-3": (-3, "000"),
        "FALSE": False,
        "2024-02-29": date(2024, 2, 29),
        "2024-02-29T08:30:00": datetime(2024, 2, 29, 8, 30),
    }
    result = read_bytes(tmp_path, workbook(Sheet=[["id"], *([cell] for cell in cells.values())]), "a.xlsx")
    assert (result.problem, result.ids) == ("", list(cells))


def test_escapes_become_the_characters_that_they_stand_for(tmp_path):
    cells = {
        "a_x000D_\nb": "a\r\nb",
        "_x005F_x000D_": "_x000D_",
        "_xD83D__xde00_": "😀",
        "ax005F_ _x1_": "ax005F_ _x1_",
    }
    result = read_bytes(tmp_path, workbook(Sheet=[["id", "text"], *enumerate(cells)]))
    assert [data["text"] for data in result.records.values()] == list(cells.values())


def test_notes_under_the_table_are_not_records(tmp_path):
    result = read_bytes(tmp_path, workbook(Sheet=[*PEOPLE, [], ["Staff report"], [datetime(2026, 1, 5, 6)]]))
    assert (result.problem, result.ids) == ("", ["1", "2", "3"])


@pytest.mark.parametrize(
    ("module", "limit", "value", "cause"),
    [
        (limits, "RATIO_FROM_BYTES", 100_000, "more than 200 times its size"),
        (limits, "MAX_PART_BYTES", 100_000, "unpacks to more than 100,000 bytes"),
        (limits, "MAX_PIECE_BYTES", 100_000, "a row or a text in its part"),
        (limits, "MAX_PIECE_BYTES", 100, "unpacks to more than 100 bytes"),
        (excel, "MAX_ROWS", 4, "goes past row 4"),
    ],
)
def test_a_workbook_past_a_limit_is_refused(tmp_path, monkeypatch, module, limit, value, cause):
    content = workbook(Sheet=[*PEOPLE, [4, *("a" * 32_000 + str(n) for n in range(20))]])
    monkeypatch.setattr(module, limit, value)
    assert cause in read_bytes(tmp_path, content).problem


def test_two_likely_sheets_need_a_choice(tmp_path):
    content = workbook(Current=PEOPLE, Former=[["id"], [9]])
    assert "'Current', 'Former' all have the id column: set sheet" in read_bytes(tmp_path, content).problem
    assert read_bytes(tmp_path, content, sheet="former").ids == ["9"]
    assert (
        "no sheet 'Staff'; the sheets are 'Current', 'Former'" in read_bytes(tmp_path, content, sheet="Staff").problem
    )


def test_errors_name_the_sheets_own_row(tmp_path):
    result = read_bytes(tmp_path, workbook(Sheet=[[], *PEOPLE, [], [1, "Di"]]), "a.xlsx")
    assert "a.xlsx: row 7: the id '1' is also on row 3" in result.problem


def test_a_sheet_that_understates_its_size_is_read_whole(tmp_path):
    def shrink(xml):
        assert b'"A1:B4"' in xml
        return xml.replace(b'"A1:B4"', b'"A1:A2"')

    assert read_bytes(tmp_path, edited(workbook(Sheet=PEOPLE), shrink)).ids == ["1", "2", "3"]


@pytest.mark.parametrize("cut", [lambda xlsx: xlsx[:-200], lambda xlsx: edited(xlsx, lambda xml: xml[:-160])])
def test_a_workbook_that_is_cut_short_is_not_complete(tmp_path, cut):
    assert "cut short, damaged" in read_bytes(tmp_path, cut(workbook(Sheet=PEOPLE))).problem


def test_any_damage_gives_records_or_a_clear_error(tmp_path):
    chance, whole = random.Random(7), workbook(Sheet=PEOPLE)

    def damage(content):
        at = chance.randrange(len(content))
        return content[:at] + bytes([chance.choice(b'<>"0A/\xff')]) + content[at + 1 :]

    results = [read_bytes(tmp_path, edited(whole, damage) if turn % 2 else damage(whole)) for turn in range(80)]
    assert all("people.csv: " in result.problem for result in results if not result.complete)
    assert {result.complete for result in results} == {True, False}


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    content = workbook(Sheet=PEOPLE)
    monkeypatch.delitem(sys.modules, limits.__name__)
    monkeypatch.setitem(sys.modules, "openpyxl.cell.text", None)
    assert "holdback[excel]" in read_bytes(tmp_path, content).problem
