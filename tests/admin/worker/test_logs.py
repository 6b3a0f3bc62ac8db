import json
import logging

import pytest

from holdback.admin.worker.logs import start_logging


@pytest.fixture
def logged(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])

    def logged(log_format):
        start_logging(log_format)
        logging.getLogger("httpx").info("POST https://hooks.example/secret")
        logging.getLogger("holdback.x").info("rule %s", "a\nforged \x1b[2J", exc_info=ValueError("why"))
        return capsys.readouterr().err.splitlines()

    yield logged
    logging.getLogger("holdback").setLevel(logging.NOTSET)
    logging.captureWarnings(False)


def test_json_is_one_object_a_line(logged):
    [entry] = map(json.loads, logged("json"))
    assert entry.pop("time").endswith("Z")
    assert entry == {
        "level": "info",
        "logger": "holdback.x",
        "thread": entry["thread"],
        "message": "rule a\nforged \x1b[2J",
        "exception": "ValueError: why",
    }


def test_text_keeps_input_from_forging_a_line(logged):
    line, exception = logged("text")
    assert (line.partition(" ")[2], exception) == (r"INFO    rule a\nforged \x1b[2J", "ValueError: why")
