"""The code in docs/python.md, whose own assertions say what it should give."""

import holdback
from holdback import Topic
from holdback.admin.web.access import read_local_token
from tests.support.deploy import ROOT, replaced
from tests.support.events import published
from tests.support.pages import blocks
from tests.support.workers import in_process

CLIENT, DRIVER = blocks("python.md", "python")


def test_the_client_example(tmp_path, monkeypatch):
    with in_process(tmp_path) as worker:
        monkeypatch.setenv("HOLDBACK_TOKEN", read_local_token(tmp_path / "data"))
        exec(replaced(CLIENT, {"http://127.0.0.1:8470": worker.url}), {})
        (answer,) = published(worker.client, Topic.RULE_OUTCOMES, "shop")
    assert (answer["type"], answer["actor"]) == ("applied", "local")


def test_the_driver_example():
    exec(DRIVER, names := {})
    assert "stop.opened" in names["types"]


def test_every_public_name_is_on_the_page():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in holdback.__all__ if name not in page] == []
