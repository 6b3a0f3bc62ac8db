"""Every relative link in the README and the manual leads to a file, and to a heading if it names one."""

import re
from collections import Counter
from urllib.parse import unquote

import pytest

from tests.support.deploy import ROOT
from tests.support.pages import FENCED

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub derives them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def broken_links(page):
    broken = []
    for link in re.findall(r'(?:\]\(|\b(?:src|href)=")([^)"\s]+)', re.sub(r"`[^`\n]*`", "", prose(page))):
        if not re.match(r"\w+:", link):
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
                broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_resolve(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_caught(tmp_path):
    (tmp_path / "b.md").write_text("# A file: `run`\n\n```sh\n# comment\n```\n")
    (page := tmp_path / "a.md").write_text("[1](b.md#a-file-run) [2](b.md#comment) ![3](c.png) [4](#none) `[5](code)`")
    assert broken_links(page) == ["b.md#comment", "c.png", "#none"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_source_files_and_tests_that_a_page_names_exist(page):
    layers = "schemas|tables|agents|streams|client|connectors|admin|package|tests|benchmarks"
    for path, test in re.findall(rf"`((?:{layers})/[\w/.-]+?\.py)(?:::(\w+))?`", prose(page)):
        assert not test or f"def {test}(" in (ROOT / path).read_text()
        assert (ROOT / path).exists()
