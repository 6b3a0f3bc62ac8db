"""The manual's worked examples print what it shows."""

import doctest
import runpy

import pytest

from tests.support.deploy import ROOT
from tests.support.pages import blocks

PAGES = sorted(page.name for page in (ROOT / "docs").glob("*.md") if blocks(page.name, "pycon"))


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_examples(page):
    names = runpy.run_path(ROOT / "examples/walkthrough/walkthrough.py")
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), names, page, page, 0)
    failed, tried = doctest.DocTestRunner().run(examples)
    assert (failed, tried > 0) == (0, True)


def test_each_page_on_behaviour_has_examples():
    assert {"concepts.md", "listings.md", "notices.md", "records.md"} <= set(PAGES)
