"""Starting, killing and restarting a real one is in `tests/streams/kafka/test_own_broker.py`."""

import socket

import pytest
from click.testing import CliRunner

from holdback.admin.cli.broker.command import broker
from holdback.admin.cli.broker.maven import FetchFailed, MissingTool, fetch_artifacts

ARTIFACTS = ["org.example:thing:1.0"]


@pytest.fixture
def maven(tmp_path, monkeypatch):
    """Puts a script in Maven's place."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(script):
        (tmp_path / "mvn").write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
        (tmp_path / "mvn").chmod(0o755)

    return install


def test_artifacts_are_fetched_once_and_a_failed_fetch_leaves_nothing_to_reuse(maven):
    maven("mkdir jars; echo no such artifact; exit 1")
    with pytest.raises(FetchFailed, match="no such artifact"):
        fetch_artifacts("thing", ARTIFACTS)
    maven("mkdir jars; cp pom.xml jars")
    folder = fetch_artifacts("thing", ARTIFACTS)
    assert "<artifactId>thing</artifactId><version>1.0</version>" in (folder / "pom.xml").read_text()
    maven("exit 1")
    assert fetch_artifacts("thing", ARTIFACTS) == folder


def test_a_machine_without_maven_is_told_so(maven):
    with pytest.raises(MissingTool, match="install Maven"):
        fetch_artifacts("thing", ARTIFACTS)


def test_a_port_that_is_taken_is_named(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = CliRunner().invoke(broker, ["--port", str(port)])
    assert result.exit_code == 1
    assert f"cannot listen on port {port}" in result.output
