import tomllib

import pytest

from holdback.connectors.sources.config import SourceOptions
from holdback.connectors.sources.errors import SourceError
from holdback.connectors.sources.ids import options_that_join
from holdback.connectors.sources.shape import Shape

GUID = "0f8fad5b-d9cb-469f-a165-70867728950e"


def read(text, **options):
    return Shape(SourceOptions(**options)).id({"id": text})


@pytest.mark.parametrize(
    ("way", "texts", "wanted"),
    [
        ("number", ["001234", "+1234", "1234.0", "1234.00", "1,234", "1.234", "1\u00a0234", "1.234E+03"], "1234"),
        ("number", ["0", "000", "-0.0"], "0"),
        ("number", ["1.000", "1,000.00"], "1000"),
        ("number", ["-07"], "-7"),
        ("number", ["1.5"], "1.5"),
        ("number", ["A007"], "A007"),
        ("quotes", ["'007", '="007"', '"007"', "'007'"], "007"),
        ("unicode", ["Zoe\u0308", "\u200bZo\u00eb", "\uff3ao\u00eb"], "Zo\u00eb"),
        ("spaces", ["AB 12\u00a0CD"], "AB12CD"),
        ("dashes", ["555-0100", "555\u20130100"], "5550100"),
        ("guid", [f"{{{GUID.upper()}}}", GUID.replace("-", ""), f"urn:uuid:{GUID}"], GUID),
    ],
)
def test_each_way_gives_one_spelling(way, texts, wanted):
    assert {read(text, normalize_id=way) for text in texts} == {wanted}


def test_each_part_of_an_id_is_normalized_and_then_padded():
    shape = Shape(SourceOptions(id=["a", "b"], normalize_id=["number", "quotes"], pad_id=4))
    assert shape.id({"a": "'17.0", "b": "x1"}) == "0017|x1"


def test_lost_digits_are_not_made_up():
    with pytest.raises(SourceError, match="spoiled by a spreadsheet"):
        read("1.23457E+17", normalize_id="number")


@pytest.mark.parametrize(
    ("old", "new", "keeps"),
    [("0017", "17", True), ("0017", "17.0", True), ("17", "'17", True), (GUID, GUID.upper(), True), ("A", "a", False)],
)
def test_the_options_that_are_suggested_work(old, new, keeps):
    keeping, joining = options_that_join(old, new)
    options = tomllib.loads((keeping if keeps else joining).replace(" and ", "\n"))
    assert read(new, **options) == read(old, **options)
    assert (read(new, **options) == old, keeping is not None) == (keeps, keeps)


def test_none_is_suggested_for_what_no_option_can_mend():
    assert options_that_join("1234567890123456789", "1234567890123450000") == (None, None)
