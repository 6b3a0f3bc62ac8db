"""A bug in the agents, for tests of what happens around one."""

from holdback.agents.notices.agent import NoticesAgent
from holdback.agents.records.agent import RecordsAgent


def poison(monkeypatch):
    """An event or command with the id, request id or actor `poison` raises, after it has done its work."""

    def failing(method):
        def fail(agent, event, *arguments, **options):
            result = method(agent, event, *arguments, **options)
            if "poison" in (getattr(event, name, None) for name in ("id", "request_id", "actor")):
                raise ArithmeticError("<b>a bug</b>")
            return result

        return fail

    for agent, name in ((RecordsAgent, "handle"), (RecordsAgent, "command"), (NoticesAgent, "handle")):
        monkeypatch.setattr(agent, name, failing(getattr(agent, name)))
    monkeypatch.setattr("holdback.streams.failures._LONGEST_PAUSE_S", 0.1)
