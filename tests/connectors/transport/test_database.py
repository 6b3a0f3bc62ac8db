"""The outbox, the SQL source and the SQL target treat a URL alike."""

import sqlite3
import sys

import pytest
import sqlalchemy as sa
from pydantic import ValidationError

from holdback.client.outbox.table import OutboxError
from holdback.connectors.outbox.database import opened
from holdback.connectors.runtime.errors import ConnectorError
from holdback.connectors.sources.config import FileConfig
from holdback.connectors.targets.sql.database import connect
from holdback.connectors.transport.database import cause_of, parse_url
from tests.support.sources import read


def outbox_problem(url, folder):
    with pytest.raises(OutboxError) as raised, opened(url, folder) as engine:
        engine.connect()
    return str(raised.value)


def source_problem(url, folder):
    return read("sql", folder, url=url, query="SELECT 1 AS id").problem


def target_problem(url, folder):
    with pytest.raises(ConnectorError) as raised, connect(url, folder, read_only=True):
        pass
    return str(raised.value)


each_user = pytest.mark.parametrize("problem", [outbox_problem, source_problem, target_problem])


@each_user
@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("hunter2", "must look like postgresql://"),
        ("postgresql://app:x@hunter2@127.0.0.1/app", "must be written %40"),
        ("sqlite://", "must be a file"),
        ("sqlite:///~no-such-user/app.db", "path cannot be used"),
    ],
)
def test_a_url_that_cannot_be_used_is_explained_without_its_password(problem, url, cause, tmp_path):
    message = problem(url, tmp_path)
    assert cause in message
    assert "hunter2" not in message


@each_user
def test_a_missing_driver_names_the_extra(problem, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "holdback[postgres]" in problem("postgres://app@127.0.0.1/app", tmp_path)


@pytest.mark.parametrize("url", ["postgresql://app:hunter2@db/app", "postgresql://app@db/app?password=hunter2"])
def test_a_drivers_error_loses_the_password_and_its_later_lines(url):
    error = sa.exc.OperationalError("SELECT 1", {}, Exception("refused  hunter2\nDETAIL: a row"))
    assert cause_of(error, parse_url(url)) == "refused ***"


def test_a_path_may_start_at_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    sqlite3.connect(tmp_path / "app.db").close()
    assert read("sql", tmp_path / "elsewhere", url="sqlite:///~/app.db", query="SELECT 'a' AS id").ids == ["a"]
    with pytest.raises(ValidationError, match="no home folder"):
        FileConfig(path="~no-such-user/staff.csv")
