"""The how-tos for observing, rebuilding and revoking, followed as they are written."""

import pytest

from tests.support.deploy import ROOT
from tests.support.local import eventually
from tests.support.pages import Reader, blocks, transcript


def test_observing_first(tmp_path):
    page = "how-to/observe-first.md"
    assert blocks(page, "toml") == [(ROOT / "examples/observe/holdback.toml").read_text()]
    with Reader(tmp_path, ["observe"], {}) as reader:
        worker = reader.start(f"{blocks(page, 'sh')[0].strip()} --port 0")
        eventually(lambda: "Processing on" in worker(), 180)
        for step in transcript(page):
            reader.type(*step)


@pytest.mark.parametrize("page", ["how-to/rebuild-a-target.md", "how-to/revoke-a-record.md"])
def test_with_no_worker(tmp_path, page):
    with Reader(tmp_path, ["cron-sync"], {}) as reader:
        for step in transcript(page):
            reader.type(*step)
