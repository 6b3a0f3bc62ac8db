import logging
import threading

import pytest

from holdback.connectors.runtime import errors
from holdback.connectors.runtime.connector import Connector
from holdback.connectors.runtime.context import open_context
from holdback.connectors.runtime.errors import Outage
from holdback.connectors.runtime.supervisor import Supervisor
from holdback.streams.bus import DeliveryError
from tests.support.local import eventually


class Scripted(Connector):
    """Raises each of its errors in turn, and then stays open until it is stopped and may leave."""

    pool = "targets"

    def __init__(self, *errors):
        self.errors, self.history, self.may_leave = list(errors), [], threading.Event()
        self.may_leave.set()

    def open(self, context):
        if self.errors:
            raise self.errors.pop(0)
        self.history.append("in")

    def poll(self):
        return None

    def close(self):
        if self.history[-1:] == ["in"]:
            self.may_leave.wait(60)
            self.history.append("out")


@pytest.fixture
def supervisor(monkeypatch):
    monkeypatch.setattr(errors, "FIRST_RETRY_S", 0.01)
    with open_context(None) as context:
        supervisor = Supervisor(context)
        yield supervisor
        supervisor.close(60)


def test_a_failing_connector_is_run_again_ever_later_with_one_traceback_for_a_bug(supervisor, caplog):
    connector = Scripted(DeliveryError("away"), KeyError("bug"), KeyError("bug"))
    supervisor.start(None, {"outbox": [connector]})
    eventually(lambda: connector.history == ["in"])
    logged = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert [(record.args[1], bool(record.exc_info)) for record in logged] == [
        (0.01, False),
        (0.02, True),
        (0.04, False),
    ]
    assert supervisor.failures() == {"outbox": 3}


def test_an_outage_waits_as_long_as_it_asks_and_is_not_counted_as_a_failure(supervisor, caplog):
    connector = Scripted(Outage("busy", retry_after_s=0.2), ZeroDivisionError())
    supervisor.start(0, {"source": [connector]})
    eventually(lambda: connector.history == ["in"])
    assert "source is unavailable, and is tried again in 0.2 s: busy" in caplog.text
    assert supervisor.failures() == {"source": 1}


def test_connectors_stop_with_their_own_partition_alone(supervisor):
    connectors = {owner: Scripted() for owner in (None, 0, 1)}
    for owner, connector in connectors.items():
        supervisor.start(owner, {"alerts": [connector]})
    eventually(lambda: all(connector.history for connector in connectors.values()))
    supervisor.stop(0)
    eventually(lambda: connectors[0].history == ["in", "out"])
    assert (connectors[None].history, connectors[1].history) == (["in"], ["in"])


def test_two_runs_never_overlap_however_fast_a_partition_comes_back(supervisor):
    connector = Scripted()
    connector.may_leave.clear()
    supervisor.start(0, {"target": [connector]})
    eventually(lambda: connector.history)
    for _ in range(3):
        supervisor.stop(0)
        supervisor.start(0, {"target": [connector]})
        supervisor.start(0, {"target": [connector]})
    connector.may_leave.set()
    eventually(lambda: len(connector.history) >= 3)
    supervisor.close(60)
    assert connector.history == ["in", "out", "in", "out"]


def test_closing_waits_a_bounded_time_and_is_final(supervisor, caplog):
    stuck, late = Scripted(), Scripted()
    stuck.may_leave.clear()
    supervisor.start(0, {"stuck": [stuck]})
    eventually(lambda: stuck.history)
    supervisor.close(0.05)
    supervisor.start(1, {"late": [late]})
    stuck.may_leave.set()
    assert "stuck did not stop in time" in caplog.text
    assert list(supervisor.failures()) == ["stuck"]
