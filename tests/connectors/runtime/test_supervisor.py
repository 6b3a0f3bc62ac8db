import logging
import threading

import pytest

from holdback.connectors.runtime import supervisor as supervisor_module
from holdback.connectors.runtime.supervisor import Supervisor
from holdback.streams.bus import DeliveryError
from tests.support.local import eventually


class Scripted:
    """Raises each of its errors in turn, and then runs until it is stopped and may leave."""

    def __init__(self, *errors):
        self.errors, self.history, self.may_leave = list(errors), [], threading.Event()
        self.may_leave.set()

    def run(self, client, stopping):
        if self.errors:
            raise self.errors.pop(0)
        self.history.append("in")
        stopping.wait(60)
        self.may_leave.wait(60)
        self.history.append("out")


@pytest.fixture
def supervisor(monkeypatch):
    monkeypatch.setattr(supervisor_module, "_FIRST_BACKOFF_S", 0.01)
    supervisor = Supervisor(client=None)
    yield supervisor
    supervisor.close(60)


def test_a_failing_connector_is_run_again_ever_later_with_one_traceback_for_a_bug(supervisor, caplog):
    connector = Scripted(DeliveryError("away"), KeyError("bug"), KeyError("bug"))
    supervisor.start(None, {"outbox": lambda: connector})
    eventually(lambda: connector.history == ["in"])
    errors = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert [(record.args[1], bool(record.exc_info)) for record in errors] == [
        (0.01, False),
        (0.02, True),
        (0.04, False),
    ]
    assert supervisor.failures() == {"outbox": 3}


def test_one_that_cannot_even_be_made_is_tried_again(supervisor):
    makers, connector = iter([lambda: 1 / 0, lambda: connector]), Scripted()
    supervisor.start(0, {"source": lambda: next(makers)()})
    eventually(lambda: connector.history == ["in"])
    assert supervisor.failures() == {"source": 1}


def test_connectors_stop_with_their_own_partition_alone(supervisor):
    connectors = {owner: Scripted() for owner in (None, 0, 1)}
    for owner, connector in connectors.items():
        supervisor.start(owner, {"alerts": lambda connector=connector: connector})
    eventually(lambda: all(connector.history for connector in connectors.values()))
    supervisor.stop(0)
    eventually(lambda: connectors[0].history == ["in", "out"])
    assert (connectors[None].history, connectors[1].history) == (["in"], ["in"])


def test_two_runs_never_overlap_however_fast_a_partition_comes_back(supervisor):
    connector = Scripted()
    connector.may_leave.clear()
    supervisor.start(0, {"target": lambda: connector})
    eventually(lambda: connector.history)
    for _ in range(3):
        supervisor.stop(0)
        supervisor.start(0, {"target": lambda: connector})
        supervisor.start(0, {"target": lambda: connector})
    connector.may_leave.set()
    eventually(lambda: len(connector.history) >= 3)
    supervisor.close(60)
    assert connector.history == ["in", "out", "in", "out"]


def test_closing_waits_a_bounded_time_and_is_final(supervisor, caplog):
    stuck, late = Scripted(), Scripted()
    stuck.may_leave.clear()
    supervisor.start(0, {"stuck": lambda: stuck})
    eventually(lambda: stuck.history)
    supervisor.close(0.05)
    supervisor.start(1, {"late": lambda: late})
    stuck.may_leave.set()
    assert "stuck did not stop in time" in caplog.text
    assert list(supervisor.failures()) == ["stuck"]
