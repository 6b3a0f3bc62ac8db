"""Connectors under the real runtime, with no worker around them."""

from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace

from holdback.connectors.runtime.context import open_context
from holdback.connectors.runtime.errors import Outage
from holdback.connectors.runtime.supervisor import Supervisor


class _EndingAtAFailure(Supervisor):
    def __init__(self, context):
        super().__init__(context)
        self.failure = Future()

    def _fail(self, run, error):
        if not isinstance(error, Outage) and not self.failure.done():
            self.failure.set_exception(error)
            self.stop(None)
        return super()._fail(run, error)


@contextmanager
def supervised(connectors, client, *, query=None, raising=True, stop_s=60):
    """Run them for the length of the block, or until one fails. Yields the future of that failure."""
    with open_context(client.bus, query=query) as context:
        supervisor = _EndingAtAFailure(replace(context, client=client))
        supervisor.start(None, {"test": connectors if isinstance(connectors, list) else [connectors]})
        try:
            yield supervisor.failure
        finally:
            supervisor.close(stop_s)
            assert not supervisor._current, "a connector did not stop"
        if raising and supervisor.failure.done():
            supervisor.failure.result()
