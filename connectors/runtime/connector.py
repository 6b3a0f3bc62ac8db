"""What a connector is."""

import threading
from typing import Protocol

from ...client.client import Client


class Connector(Protocol):
    """A client of the topics that a worker runs in a thread of its own."""

    def run(self, client: Client, stopping: threading.Event) -> None:
        """Work until `stopping` is set, and then return within a few seconds.

        After an exception the worker logs it, waits, and calls `run` again: so start from what was durably saved.
        """
